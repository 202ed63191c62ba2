//! Socket calls whose arguments the keeper passes on as bytes.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;

use super::check;

/// `getsockopt`. Returns how much of `value` was filled.
pub(crate) fn option(
    socket: BorrowedFd<'_>,
    level: c_int,
    name: c_int,
    value: &mut [u8],
) -> Result<usize> {
    let mut length = value.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `value`. Callers pass no option whose
    // value holds a pointer, or whose length counts anything but bytes.
    check(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            value.as_mut_ptr().cast(),
            &raw mut length,
        )
    })?;
    Ok(value.len().min(length as usize))
}

/// `setsockopt`.
pub(crate) fn set_option(
    socket: BorrowedFd<'_>,
    level: c_int,
    name: c_int,
    value: &[u8],
) -> Result<()> {
    let length = value.len() as libc::socklen_t;
    // SAFETY: the kernel only reads `value`. Callers pass no option whose value holds a pointer.
    check(unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, name, value.as_ptr().cast(), length)
    })
    .map(drop)
}

/// One of the requests that read an interface's addresses into a `struct ifreq`.
pub(crate) fn ask_interface(
    socket: BorrowedFd<'_>,
    request: u32,
    interface: &mut [u8; size_of::<libc::ifreq>()],
) -> Result<()> {
    // SAFETY: these requests read and write one `ifreq`, and follow no pointer in it.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), request as _, interface.as_mut_ptr()) })
        .map(drop)
}

/// A `recvmsg` that doesn't wait. Returns the lengths of the sender's address, the datagram and the
/// control messages, each of which is cut to its buffer.
pub(crate) fn receive(socket: BorrowedFd<'_>, buffers: [&mut [u8]; 3]) -> Result<[usize; 3]> {
    let [address, data, control] = buffers;
    let mut part = libc::iovec { iov_base: data.as_mut_ptr().cast(), iov_len: data.len() };
    // SAFETY: a `msghdr` is pointers and numbers, for all of which zero is valid.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_name, message.msg_namelen) = (address.as_mut_ptr().cast(), address.len() as _);
    (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
    (message.msg_control, message.msg_controllen) =
        (control.as_mut_ptr().cast(), control.len() as _);
    // SAFETY: each pointer in `message` leads to a live buffer of the length beside it.
    let length = check(unsafe {
        libc::recvmsg(socket.as_raw_fd(), &raw mut message, libc::MSG_DONTWAIT) as libc::c_long
    })?;
    let address = address.len().min(message.msg_namelen as usize);
    Ok([address, length as usize, message.msg_controllen as _])
}

/// Closes what `socket` holds, and leaves its number open on `placeholder` for the owner to close.
pub(crate) fn let_go(socket: BorrowedFd<'_>, placeholder: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: the number stays open throughout, so no other thread's use of it reaches a stranger.
    check(unsafe { libc::dup3(placeholder.as_raw_fd(), socket.as_raw_fd(), libc::O_CLOEXEC) })
        .map(drop)
}
