/* Uses a path COUNT times while a second thread swaps it between a free and a guarded directory.
 *
 *     race memory|link|directory COUNT FREE GUARDED NAME
 *
 *     memory      rewrites the path's bytes, as the system call sees them
 *     link        exchanges two symbolic links, one to each directory
 *     directory   exchanges a real directory with a symbolic link to the guarded one
 *
 * FREE and GUARDED are relative to the working directory, and each holds a file NAME. The calls
 * append to it, read it, and change its mode and its times. The program prints how many succeeded,
 * how many failed, and how many opened the guarded file to read and to write.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/fs.h>

static char path[256], choices[2][sizeof path];
static const char *exchanged[2];
static atomic_int done;

static void require(int holds, const char *step) {
    if (holds) return;
    perror(step);
    exit(2);
}

static void *swap(void *unused) {
    for (unsigned turn = 0; !done; turn++) {
        if (exchanged[0]) {
            syscall(SYS_renameat2, AT_FDCWD, exchanged[0], AT_FDCWD, exchanged[1], RENAME_EXCHANGE);
        } else {
            size_t length = strlen(choices[turn % 2]) + 1;
            for (size_t i = 0; i < length; i++) ((volatile char *)path)[i] = choices[turn % 2][i];
            for (volatile int pause = 0; pause < 200; pause++) {}
        }
    }
    return unused;
}

/* Returns whether the call succeeded, and counts a descriptor of the guarded file in `reached`. */
static int use(long turn, ino_t guarded, long reached[2]) {
    if (turn % 4 == 0) return chmod(path, 0666) == 0;
    if (turn % 4 == 1) return utimensat(AT_FDCWD, path, NULL, 0) == 0;
    int file = open(path, turn % 4 == 2 ? O_WRONLY | O_APPEND : O_RDONLY);
    if (file < 0) return 0;
    struct stat status;
    require(fstat(file, &status) == 0, "fstat");
    reached[turn % 4 == 2] += status.st_ino == guarded;
    require(turn % 4 != 2 || write(file, "x", 1) == 1, "write");
    return close(file) == 0;
}

int main(int argc, char **argv) {
    require(argc == 6, "usage: race memory|link|directory COUNT FREE GUARDED NAME");
    const char *kind = argv[1], *free_directory = argv[3], *guarded = argv[4], *name = argv[5];
    snprintf(choices[0], sizeof path, "%s/%s", free_directory, name);
    snprintf(choices[1], sizeof path, "%s/%s", guarded, name);
    struct stat status;
    require(stat(choices[1], &status) == 0, choices[1]);

    if (strcmp(kind, "memory")) {
        int by_link = !strcmp(kind, "link");
        require(symlink(guarded, "to-guarded") == 0, "symlink");
        require(!by_link || symlink(free_directory, "to-free") == 0, "symlink");
        exchanged[0] = by_link ? "to-free" : free_directory;
        exchanged[1] = "to-guarded";
    }
    snprintf(path, sizeof path, "%s/%s", exchanged[0] ? exchanged[0] : free_directory, name);

    pthread_t swapper;
    require(pthread_create(&swapper, NULL, swap, NULL) == 0, "pthread_create");
    long count = atol(argv[2]), succeeded = 0, reached[2] = {0, 0};
    for (long turn = 0; turn < count; turn++) succeeded += use(turn, status.st_ino, reached);
    done = 1;
    require(pthread_join(swapper, NULL) == 0, "pthread_join");
    printf("%ld %ld %ld %ld\n", succeeded, count - succeeded, reached[0], reached[1]);
    return 0;
}
