/* Makes raw system calls, as its arguments spell them.
 *
 *     probe [-k] CALL ARGUMENT... [, CALL ARGUMENT...]...
 *     probe openat AT_FDCWD notes.txt O_RDONLY , read @1 :64 64
 *
 *     O_RDWR+O_CREAT, 0644   a number: constants and literals, joined by +
 *     @2                     what the second call returned
 *     @2.1                   the second int in the buffer of the second call
 *     :64                    a zeroed buffer, of which as much is printed as the call returned
 *     { A B }                a pointer to 64-bit words
 *     unix:PATH, unix:@NAME  a socket address and its length, as two arguments
 *     inet:PORT              the same, for 127.0.0.1
 *     s:TEXT, or all else    a string
 *
 * The first failure ends the program with status 1. With -k every call is made, and its result
 * printed. Status 2 means that the arguments were wrong.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/fs.h>
#include <linux/seccomp.h>

enum { MAX_CALLS = 1024, MAX_WORDS = 16, INT80 = -2 };

struct name {
    const char *text;
    long value;
};

#define S(call) {#call, SYS_##call}
#define C(constant) {#constant, constant}

static const struct name NAMES[] = {
    S(openat), S(openat2), S(close), S(read), S(write), S(dup), S(dup3), S(fcntl), S(ioctl),
    S(mkdirat), S(mknodat), S(unlinkat), S(renameat2), S(linkat), S(symlinkat), S(readlinkat),
    S(fchmod), S(fchmodat), S(fchown), S(fchownat), S(utimensat), S(truncate), S(ftruncate),
    S(fallocate), S(flock), S(umask), S(chdir), S(fchdir), S(chroot), S(mmap), S(pipe2),
    S(setxattr), S(lsetxattr), S(fsetxattr), S(removexattr), S(lremovexattr), S(fremovexattr),
    S(getxattr), S(lgetxattr), S(fgetxattr), S(listxattr), S(llistxattr), S(getdents64),
    S(inotify_init1), S(inotify_add_watch), S(memfd_create), S(execve), S(execveat),
    S(socket), S(socketpair), S(bind), S(listen), S(connect), S(sendto), S(sendmsg), S(shutdown),
    S(setsockopt),
    S(getpid), S(getppid), S(kill), S(tkill), S(tgkill), S(rt_sigqueueinfo), S(pidfd_open),
    S(pidfd_send_signal), S(pidfd_getfd), S(ptrace), S(process_vm_readv), S(prlimit64),
    S(setpriority), S(ioprio_set), S(sched_setaffinity), S(sched_setscheduler), S(sched_setparam),
    S(sched_setattr), S(prctl), S(seccomp), S(unshare), S(clone), S(clone3), S(setuid),
    S(shmget), S(shmat), S(shmctl), S(semget), S(semop), S(semctl), S(msgget), S(msgsnd),
    S(msgctl), S(mq_open), S(mq_unlink), S(add_key), S(keyctl), S(io_uring_setup),
    /* Newer than some headers, and numbered alike on every architecture. */
    {"fchmodat2", 452}, {"setxattrat", 463}, {"getxattrat", 464}, {"listxattrat", 465},
    {"removexattrat", 466}, {"file_setattr", 469},
#ifdef __x86_64__
    S(open), S(creat), S(mkdir), S(mknod), S(rmdir), S(unlink), S(rename), S(renameat), S(link),
    S(symlink), S(chmod), S(chown), S(lchown), S(utime), S(utimes), S(futimesat),
    {"int80", INT80}, {"X32", 0x40000000},
#endif
    C(AT_FDCWD), C(AT_EMPTY_PATH), C(AT_REMOVEDIR), C(AT_SYMLINK_FOLLOW), C(AT_SYMLINK_NOFOLLOW),
    C(O_RDONLY), C(O_WRONLY), C(O_RDWR), C(O_ACCMODE), C(O_CREAT), C(O_EXCL), C(O_TRUNC),
    C(O_APPEND), C(O_DIRECTORY), C(O_NOFOLLOW), C(O_PATH), C(O_TMPFILE), C(O_CLOEXEC),
    C(O_NONBLOCK), C(O_NOCTTY), C(O_NOATIME), C(O_ASYNC), C(RENAME_NOREPLACE), C(RENAME_EXCHANGE),
    C(RENAME_WHITEOUT), C(S_IFREG), C(S_IFIFO), C(S_IFCHR), C(S_IFDIR), C(S_IFSOCK), C(UTIME_NOW),
    C(UTIME_OMIT), C(F_GETFD), C(F_GETFL), C(F_SETFL), C(F_SETOWN), C(F_SETOWN_EX), C(LOCK_EX),
    C(LOCK_NB), C(FS_IOC_GETFLAGS), C(FS_IOC_SETFLAGS), C(FS_IOC_FSSETXATTR), C(FS_NODUMP_FL),
    C(FS_XFLAG_NODUMP), C(TIOCSTI), C(FIOSETOWN), C(SIOCSPGRP), C(IN_ALL_EVENTS), C(PROT_READ),
    C(PROT_WRITE), C(MAP_SHARED), C(AF_UNIX), C(AF_INET), C(AF_INET6), C(AF_NETLINK), C(AF_PACKET),
    C(AF_ALG), C(AF_VSOCK), C(SOCK_STREAM), C(SOCK_DGRAM), C(SOCK_SEQPACKET), C(SOCK_RAW),
    C(IPPROTO_ICMP), C(IPPROTO_SCTP), {"IPPROTO_MPTCP", 262}, C(MSG_FASTOPEN), C(SIGTERM),
    C(SIGKILL), C(SIGSTOP), C(SIGWINCH), C(RLIMIT_CORE), C(PRIO_PROCESS), C(PRIO_PGRP),
    C(SCHED_BATCH), C(CLONE_NEWUSER), C(PR_SET_DUMPABLE), C(SECCOMP_SET_MODE_FILTER),
    C(SECCOMP_FILTER_FLAG_NEW_LISTENER), C(PR_SET_NO_NEW_PRIVS), C(IPC_CREAT), C(IPC_EXCL),
    C(IPC_RMID), C(IPC_NOWAIT), C(SIGCHLD),
};

static long results[MAX_CALLS];
static char *buffers[MAX_CALLS];
static int calls;
static char **next;

static _Noreturn void refuse(const char *what) {
    fprintf(stderr, "probe: can't make sense of '%s'\n", what);
    exit(2);
}

/* Never freed: the kernel may look at it until the program ends. */
static void *allocate(size_t size) {
    void *memory = calloc(1, size + 1);
    if (!memory) refuse("so much memory");
    return memory;
}

static int parse_term(const char *text, size_t length, long *value) {
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
        if (strlen(NAMES[i].text) == length && !strncmp(NAMES[i].text, text, length)) {
            *value = NAMES[i].value;
            return 1;
        }
    }
    char *end;
    *value = strtol(text, &end, 0);
    return length > 0 && end == text + length;
}

static int parse_number(const char *text, long *value) {
    for (*value = 0;; text++) {
        long term;
        size_t length = strcspn(text, "+");
        if (!parse_term(text, length, &term)) return 0;
        *value |= term;
        if (!*(text += length)) return 1;
    }
}

static long earlier_result(const char *word) {
    char *end;
    long call = strtol(word + 1, &end, 10) - 1;
    if (call < 0 || call >= calls || (*end && !buffers[call])) refuse(word);
    if (!*end) return results[call];
    int value;
    memcpy(&value, buffers[call] + sizeof value * (size_t)atoi(end + 1), sizeof value);
    return value;
}

static void unix_address(const char *path, long *words) {
    struct sockaddr_un *address = allocate(sizeof *address);
    if (strlen(path) >= sizeof address->sun_path) refuse(path);
    address->sun_family = AF_UNIX;
    strcpy(address->sun_path, path);
    if (*path == '@') address->sun_path[0] = 0;
    words[0] = (long)address;
    words[1] = (long)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
}

static void loopback_address(const char *port, long *words) {
    struct sockaddr_in *address = allocate(sizeof *address);
    address->sin_family = AF_INET;
    address->sin_port = htons((uint16_t)atoi(port));
    address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    words[0] = (long)address;
    words[1] = sizeof *address;
}

/* Reads arguments up to `end`, or to the last. */
static long *parse_words(const char *end) {
    long *words = allocate(MAX_WORDS * sizeof *words), *word = words;
    for (const char *text; *next && strcmp(text = *next++, end); word++) {
        if (word + 2 > words + MAX_WORDS) refuse(text);
        if (!strcmp(text, "{")) *word = (long)parse_words("}");
        else if (*text == '@') *word = earlier_result(text);
        else if (*text == ':') *word = (long)(buffers[calls] = allocate((size_t)atol(text + 1)));
        else if (!strncmp(text, "unix:", 5)) unix_address(text + 5, word++);
        else if (!strncmp(text, "inet:", 5)) loopback_address(text + 5, word++);
        else if (!strncmp(text, "s:", 2)) *word = (long)(text + 2);
        else if (!parse_number(text, word)) *word = (long)text;
    }
    return words;
}

static long perform(long number, const long *a) {
#ifdef __x86_64__
    if (number == INT80) {
        long result = a[0];
        __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
        errno = (int)-result;
        return result < 0 ? -1 : result;
    }
#endif
    long result = syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if ((number == SYS_clone || number == SYS_clone3) && result == 0) _exit(0);
    return result;
}

int main(int argc, char **argv) {
    int keep_going = argc > 1 && !strcmp(argv[1], "-k");
    setvbuf(stdout, NULL, _IONBF, 0);
    for (next = argv + 1 + keep_going; *next; calls++) {
        long number;
        const char *name = *next++;
        if (calls == MAX_CALLS || !parse_number(name, &number)) refuse(name);
        long result = results[calls] = perform(number, parse_words(","));
        if (result == -1) {
            fprintf(keep_going ? stdout : stderr, "%s: %s\n", name, strerror(errno));
            if (!keep_going) return 1;
            continue;
        }
        if (buffers[calls]) fwrite(buffers[calls], 1, (size_t)result, stdout);
        if (keep_going) printf("%s = %ld\n", name, result);
    }
    return 0;
}
