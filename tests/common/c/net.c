/* A client, a server, and a tour of what sockets can do.
 *
 *     net talk HOST PORT         sends standard input, half-closes, and prints the reply
 *     net send HOST PORT         sends standard input and exits at once
 *     net hold HOST PORT COUNT   connects COUNT times, and uses each after a line of input
 *     net ping HOST PORT         sends a datagram, and prints the reply
 *     net serve ADDRESS tcp|udp  prints its port, and greets each client until its input ends
 *     net tour                   prints what it sees of sockets that it makes itself
 *
 * A name is looked up with a query to a loopback address, so no test depends on a real resolver.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#define MUST(call) must((long)(call), #call)
#define SHOW(call) show((long)(call), #call)

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

static char buffer[1 << 16];

static int must(long result, const char *what) {
    if (result >= 0) return (int)result;
    fprintf(stderr, "%.*s: %s\n", (int)strcspn(what, "("), what, strerror(errno));
    exit(1);
}

static void show(long result, const char *what) {
    if (result < 0) printf("%s: %s\n", what, strerror(errno));
    else printf("%s = %ld\n", what, result);
}

static struct address numeric(const char *host, int port) {
    struct address at = {.v4 = {AF_INET, htons((uint16_t)port), {0}, {0}}, .length = sizeof at.v4};
    if (inet_pton(AF_INET6, host, &at.v6.sin6_addr)) {
        at.v6.sin6_family = AF_INET6;
        at.length = sizeof at.v6;
    } else if (!inet_pton(AF_INET, host, &at.v4.sin_addr)) {
        at.length = 0;
    }
    return at;
}

static struct address resolve(const char *host, const char *port) {
    struct address at = numeric(host, atoi(port));
    if (at.length) return at;
    unsigned char packet[512] = {0, 1, 1, 0, 0, 1};
    size_t end = 12;
    for (size_t label; *host; host += label + (host[label] == '.'), end += label + 1) {
        packet[end] = (unsigned char)(label = strcspn(host, "."));
        memcpy(packet + end + 1, host, label);
    }
    memcpy(packet + end, "\0\0\1\0\1", 5);
    struct address server = numeric("127.0.0.153", 53);
    int udp = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    MUST(sendto(udp, packet, end + 5, 0, &server.any, server.length));
    memcpy(&at.v4.sin_addr, packet + MUST(recv(udp, packet, sizeof packet, 0)) - 4, 4);
    close(udp);
    at.length = sizeof at.v4;
    return at;
}

static struct address local(const char *path) {
    struct address at = {.local = {AF_UNIX, ""}, .length = (socklen_t)(2 + strlen(path))};
    strcpy(at.local.sun_path, path);
    if (*path == '@') at.local.sun_path[0] = 0;
    return at;
}

/* Binds a new socket, and fills in what the kernel chose. */
static int bound(struct address *at, int type) {
    int own = MUST(socket(at->any.sa_family, type, 0));
    MUST(bind(own, &at->any, at->length));
    at->length = sizeof at->local;
    MUST(getsockname(own, &at->any, &at->length));
    return own;
}

static int connected(const struct address *to, int type) {
    int own = MUST(socket(to->any.sa_family, type, 0));
    MUST(connect(own, &to->any, to->length));
    return own;
}

static void copy(int from, int to) {
    for (int length; (length = MUST(read(from, buffer, sizeof buffer)));) {
        for (int done = 0; done < length;) done += MUST(write(to, buffer + done, (size_t)(length - done)));
    }
}

static void hold(struct address to, int count) {
    struct rlimit files;
    MUST(getrlimit(RLIMIT_NOFILE, &files));
    files.rlim_cur = files.rlim_max;
    MUST(setrlimit(RLIMIT_NOFILE, &files));
    int *streams = calloc((size_t)count, sizeof *streams);
    if (!streams) exit(2);
    for (int i = 0; i < count; i++) streams[i] = connected(&to, SOCK_STREAM);
    puts("open");
    MUST(read(0, buffer, 1));
    for (int i = 0; i < count; i++) {
        MUST(write(streams[i], "\1", 1));
        if (MUST(read(streams[i], buffer, 1)) != 1) exit(1);
        close(streams[i]);
    }
    free(streams);
    puts("closed");
    MUST(read(0, buffer, 1));
}

static void serve(struct address at, int type) {
    int own = bound(&at, type);
    if (type == SOCK_STREAM) MUST(listen(own, 8));
    printf("%d\n", ntohs(at.v4.sin_port));
    struct pollfd waits[] = {{own, POLLIN, 0}, {0, POLLIN, 0}};
    while (MUST(poll(waits, 2, -1)) && !waits[1].revents) {
        struct address from = {.length = sizeof from.local};
        if (type == SOCK_DGRAM) {
            MUST(recvfrom(own, buffer, sizeof buffer, 0, &from.any, &from.length));
            MUST(sendto(own, "hello", 5, 0, &from.any, from.length));
        } else {
            int client = MUST(accept(own, NULL, NULL));
            MUST(write(client, "hello", 5));
            close(client);
        }
    }
}

static void tour_stream(struct address at) {
    int server = bound(&at, SOCK_STREAM), client = MUST(socket(at.any.sa_family, SOCK_STREAM, 0));
    SHOW(connect(client, &at.any, at.length));
    SHOW(listen(server, 1));
    SHOW(listen(server, 8));
    int moved = MUST(dup(client));
    close(client);
    SHOW(connect(moved, &at.any, at.length));
    SHOW(connect(moved, &at.any, at.length));
    SHOW(listen(moved, 1));
    int accepted = MUST(accept(server, NULL, NULL));
    close(moved);
    SHOW(read(accepted, buffer, 1));
    close(accepted);
    close(server);
    SHOW(connect(client = MUST(socket(at.any.sa_family, SOCK_STREAM, 0)), &at.any, at.length));
    close(client);
}

static void tour_datagrams(struct address a, struct address b) {
    int one = bound(&a, SOCK_DGRAM), two = bound(&b, SOCK_DGRAM), type = 0;
    struct address from = {.length = sizeof from.local};
    socklen_t size = sizeof type;
    SHOW(getsockopt(one, SOL_SOCKET, SO_TYPE, &type, &size) + type);
    SHOW(recv(two, buffer, 9, MSG_DONTWAIT));
    for (size_t length = 0; length < 4; length++) SHOW(sendto(one, "abc", length, 0, &b.any, b.length));
    SHOW(read(two, buffer, 9));
    SHOW(recvfrom(two, buffer, 9, MSG_PEEK, &from.any, &from.length));
    SHOW(read(two, buffer, 9));
    SHOW(recvfrom(MUST(dup(two)), buffer, 9, 0, &from.any, &from.length));
    SHOW(from.length == a.length && !memcmp(&from, &a, a.length));
    struct iovec part = {buffer, 2};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    SHOW(recvmsg(two, &message, 0));
    SHOW(message.msg_flags);
    SHOW(send(two, "x", 1, 0));
    SHOW(connect(two, &a.any, a.length));
    SHOW(write(two, "reply", 5));
    SHOW(read(one, buffer, 9));
    struct timeval brief = {0, 1000};
    SHOW(setsockopt(one, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief));
    SHOW(recvfrom(one, buffer, 9, 0, &from.any, &from.length));
}

static void ignore(int signal) {
    (void)signal;
}

static void tour(void) {
    char name[32];
    snprintf(name, sizeof name, "@net-tour-%d", getpid());
    MUST(mkdir("tour", 0700));
    tour_stream(numeric("127.0.0.1", 0));
    tour_stream(numeric("0.0.0.0", 0));
    tour_stream(local("tour/stream"));
    tour_stream(local(name));
    tour_datagrams(numeric("127.0.0.1", 0), numeric("127.0.0.1", 0));
    tour_datagrams(local("tour/one"), local("tour/two"));

    for (int type = SOCK_STREAM; type <= SOCK_DGRAM; type++) {
        struct address at = numeric("127.0.0.1", 0);
        close(bound(&at, type));
        int again = bound(&at, type);
        SHOW(bind(MUST(socket(AF_INET, type, 0)), &at.any, at.length));
        close(again);
    }

    struct address at = local("tour/../tour/named");
    struct stat file;
    umask(027);
    int named = bound(&at, SOCK_DGRAM), pair[2];
    MUST(stat("tour/named", &file));
    printf("%s %o\n", at.local.sun_path, file.st_mode);
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
    SHOW(recvfrom(named, buffer, 9, 0, &at.any, &at.length));
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));

    SHOW(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    SHOW(write(pair[0], "a", 1) + write(pair[0], "b", 1));
    SHOW(read(pair[1], buffer, 9));

    struct ifaddrs *interfaces;
    struct ifreq request = {.ifr_name = "lo"};
    MUST(getifaddrs(&interfaces));
    puts(interfaces->ifa_name);
    SHOW(ioctl(MUST(socket(AF_INET, SOCK_DGRAM, 0)), SIOCGIFNETMASK, &request));
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    signal(SIGPIPE, SIG_IGN);
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "tour")) {
        tour();
    } else if (argc < 4) {
        return 2;
    } else if (!strcmp(mode, "serve")) {
        serve(numeric(argv[2], 0), strcmp(argv[3], "udp") ? SOCK_STREAM : SOCK_DGRAM);
    } else if (!strcmp(mode, "hold") && argc > 4) {
        hold(resolve(argv[2], argv[3]), atoi(argv[4]));
    } else if (!strcmp(mode, "ping")) {
        struct address to = resolve(argv[2], argv[3]);
        int own = connected(&to, SOCK_DGRAM);
        MUST(send(own, "ping", 4, 0));
        MUST(write(1, buffer, (size_t)MUST(recv(own, buffer, sizeof buffer, 0))));
    } else {
        struct address to = resolve(argv[2], argv[3]);
        int own = connected(&to, SOCK_STREAM);
        copy(0, own);
        if (!strcmp(mode, "send")) return 0;
        shutdown(own, SHUT_WR);
        copy(own, 1);
    }
    return 0;
}
