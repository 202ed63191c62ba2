//! When a call is trapped, as far as its registers tell. A register can't change under the
//! keeper, so a call judged by registers alone may safely continue.

use seccompiler::SeccompCmpOp::{self, Eq, Gt, Lt, MaskedEq, Ne};
use seccompiler::{BackendError, SeccompCmpArgLen, SeccompCondition, SeccompRule};
use tollgate_policy::Reads;

use super::Setting;
use crate::domain::SIGNAL_SCOPE_ABI;
use crate::keeper::{ioctl, net};

/// A test of the lower half of an argument: its index, a comparison and a value.
type Test = (u8, SeccompCmpOp, u32);

/// Alternatives, each a list of tests that must all hold.
pub(crate) struct Conditions(Vec<Vec<Test>>);

impl Conditions {
    fn any(tests: impl IntoIterator<Item = Test>) -> Self {
        Self(tests.into_iter().map(|test| vec![test]).collect())
    }

    pub(crate) fn compile(self) -> Result<Vec<SeccompRule>, BackendError> {
        let test = |(index, operator, value): Test| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value.into())
        };
        let rule = |tests: Vec<Test>| {
            SeccompRule::new(tests.into_iter().map(test).collect::<Result<_, _>>()?)
        };
        self.0.into_iter().map(rule).collect()
    }
}

fn has(index: u8, flag: i32) -> Test {
    (index, MaskedEq(u64::from(flag as u32)), flag as u32)
}

/// `O_PATH` makes the kernel ignore the other flags, and its descriptor gives no access.
pub(super) fn opens<const FLAGS: u8>(setting: &Setting) -> Conditions {
    let flag = |flag: i32| (FLAGS, MaskedEq((flag | libc::O_PATH) as u64), flag as u32);
    match setting.reads {
        Reads::Watched => Conditions::any([flag(0)]),
        Reads::Direct => {
            Conditions::any([libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC].map(flag))
        }
    }
}

/// `clone` reads its lowest byte as a signal, so the flag for a time namespace isn't among these.
pub(super) fn makes_namespace(_: &Setting) -> Conditions {
    use libc::{
        CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER,
        CLONE_NEWUTS,
    };
    let others =
        [CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWNET];
    Conditions::any(others.into_iter().chain([CLONE_NEWUSER]).map(|flag| has(0, flag)))
}

pub(super) fn makes_listener(_: &Setting) -> Conditions {
    Conditions::any([has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)])
}

pub(super) fn hides_memory(_: &Setting) -> Conditions {
    Conditions(vec![vec![(0, Eq, libc::PR_SET_DUMPABLE as u32), (1, Eq, 0)]])
}

pub(super) fn joins_keeper(setting: &Setting) -> Conditions {
    Conditions::any([(1, Eq, setting.keeper)])
}

/// The first argument is a process, and 0 is the caller.
pub(super) fn names_process(_: &Setting) -> Conditions {
    Conditions::any([(0, Ne, 0)])
}

/// Always, on a kernel whose Landlock lets signals leave a domain.
pub(super) fn signals_are_unscoped(setting: &Setting) -> Conditions {
    Conditions::any((setting.landlock_abi < SIGNAL_SCOPE_ABI).then(|| has(0, 0)))
}

/// A descriptor's owner is signalled when it has input.
pub(super) fn sets_owner(_: &Setting) -> Conditions {
    const F_SETOWN_EX: i32 = 15;
    Conditions::any([libc::F_SETOWN, F_SETOWN_EX].map(|command| (1, Eq, command as u32)))
}

/// All but the classic terminal requests, which every program makes.
pub(super) fn is_unusual_ioctl(_: &Setting) -> Conditions {
    let (first, last) = (*ioctl::TERMINAL.start(), *ioctl::TERMINAL.end());
    let special = ioctl::TYPING.iter().chain([&ioctl::OPEN_PEER]).map(|&request| (1, Eq, request));
    Conditions::any(special.chain([(1, Lt, first), (1, Gt, last)]))
}

/// One end of a datagram pair can send to any path.
pub(super) fn is_unusual_pair(_: &Setting) -> Conditions {
    let kind = |kind: i32| (1, MaskedEq(0xf), kind as u32);
    Conditions::any([(0, Ne, libc::AF_UNIX as u32), kind(libc::SOCK_DGRAM), kind(libc::SOCK_RAW)])
}

/// The first argument is in the range that stand-ins for datagram sockets get.
const IN_STAND_INS: Test = {
    let (start, count) = (net::STAND_INS.start, net::STAND_INS.end - net::STAND_INS.start);
    assert!(count.count_ones() == 1 && start % count == 0);
    (0, MaskedEq(!(count as u32 - 1) as u64), start as u32)
};

pub(super) fn may_be_stand_in(_: &Setting) -> Conditions {
    Conditions::any([IN_STAND_INS])
}

pub(super) fn sends<const FLAGS: u8>(_: &Setting) -> Conditions {
    Conditions::any([IN_STAND_INS, has(FLAGS, libc::MSG_FASTOPEN)])
}

/// An address gives a stand-in away even where it has been duplicated.
pub(super) fn sends_to(_: &Setting) -> Conditions {
    Conditions::any([IN_STAND_INS, has(3, libc::MSG_FASTOPEN), (5, Ne, 0)])
}

pub(super) fn wants_sender(_: &Setting) -> Conditions {
    Conditions::any([(4, Ne, 0)])
}

pub(super) fn sets_option(_: &Setting) -> Conditions {
    let option = |(level, name): (i32, i32)| vec![(2, Eq, name as u32), (1, Eq, level as u32)];
    Conditions(
        net::options::REROUTING.map(option).into_iter().chain([vec![IN_STAND_INS]]).collect(),
    )
}
