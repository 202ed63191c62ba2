/* Runs a command as some kind of host would.
 *
 *     on-host plain CMD...         as it is
 *     on-host container CMD...     with a default container's seccomp filter and capabilities
 *     on-host no-landlock CMD...   as on a kernel without Landlock
 *     on-host listener CMD...      with the one seccomp listener already taken, as under WSL2
 *     on-host terminal CMD...      in a new session, whose terminal is standard input
 *
 * Nothing leaks from the test runner: a command's first descriptor is 3, and it ignores no signal,
 * as it would if the tests were a shell's background job.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define FAIL(call, error) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(SECCOMP_RET_ERRNO | (error))
#define REFUSE(call) FAIL(call, EPERM)
#define INSTALL(program, flags) install(program, sizeof(program) / sizeof *(program), flags)

#define NAMESPACES \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

static struct sock_filter container[] = {
    LOAD(nr),
    REFUSE(unshare), REFUSE(setns), REFUSE(mount), REFUSE(umount2), REFUSE(pivot_root),
    REFUSE(open_tree), REFUSE(move_mount), REFUSE(fsopen), REFUSE(mount_setattr),
    REFUSE(pidfd_getfd), REFUSE(kcmp), REFUSE(process_madvise), REFUSE(bpf), REFUSE(fanotify_init),
    REFUSE(io_uring_setup), REFUSE(add_key), REFUSE(request_key), REFUSE(keyctl),
    FAIL(clone3, ENOSYS),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    LOAD(args),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, NAMESPACES, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | EPERM),
    RETURN(SECCOMP_RET_ALLOW),
};

static struct sock_filter no_landlock[] = {
    LOAD(nr), FAIL(landlock_create_ruleset, ENOSYS), RETURN(SECCOMP_RET_ALLOW),
};

static struct sock_filter allow_all[] = {RETURN(SECCOMP_RET_ALLOW)};

static const unsigned long long CONTAINER_CAPABILITIES =
    1ULL << CAP_CHOWN | 1ULL << CAP_DAC_OVERRIDE | 1ULL << CAP_FOWNER | 1ULL << CAP_FSETID |
    1ULL << CAP_KILL | 1ULL << CAP_SETGID | 1ULL << CAP_SETUID | 1ULL << CAP_SETPCAP |
    1ULL << CAP_NET_BIND_SERVICE | 1ULL << CAP_NET_RAW | 1ULL << CAP_SYS_CHROOT |
    1ULL << CAP_MKNOD | 1ULL << CAP_AUDIT_WRITE | 1ULL << CAP_SETFCAP;

static long check(long result, const char *step) {
    if (result >= 0) return result;
    fprintf(stderr, "on-host: %s: %s\n", step, strerror(errno));
    exit(99);
}

static int install(struct sock_filter *filter, unsigned short length, unsigned long flags) {
    struct sock_fprog program = {length, filter};
    check(prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL), "no_new_privs");
    return (int)check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program), "seccomp");
}

static void drop_capabilities(void) {
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++) {
        if (!(CONTAINER_CAPABILITIES >> capability & 1)) {
            check(prctl(PR_CAPBSET_DROP, capability), "drop a capability");
        }
    }
}

int main(int argc, char **argv) {
    const char *host = argc > 2 ? argv[1] : "";
    check(syscall(SYS_close_range, 3, ~0U, 0), "close_range");
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    if (!strcmp(host, "container")) {
        if (geteuid() == 0) drop_capabilities();
        INSTALL(container, 0);
    } else if (!strcmp(host, "no-landlock")) {
        INSTALL(no_landlock, 0);
    } else if (!strcmp(host, "listener")) {
        /* A listener counts only while it is open, so the parent stays to hold it. */
        INSTALL(allow_all, SECCOMP_FILTER_FLAG_NEW_LISTENER);
        pid_t child = (pid_t)check(fork(), "fork");
        int status = 0;
        if (child > 0) {
            check(waitpid(child, &status, 0), "wait");
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        }
    } else if (!strcmp(host, "terminal")) {
        check(setsid(), "setsid");
        check(ioctl(0, TIOCSCTTY, 0), "take the terminal");
    } else if (strcmp(host, "plain")) {
        fputs("usage: on-host plain|container|no-landlock|listener|terminal CMD...\n", stderr);
        return 99;
    }
    return (int)check(execvp(argv[2], argv + 2), argv[2]);
}
