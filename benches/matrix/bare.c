/* The least that any server must do for a load, and a client for it, over loopback.
 *
 *   bare MODE FILE SIZE CONNECTIONS IN_FLIGHT READERS WARM_UP_S SECONDS SERVER_CPU
 *
 * write     Requests have SIZE bytes. What has arrived in a turn goes to FILE in one direct write
 *           that flushes itself, then to each of READERS, and then the requests are answered.
 * drop      The same without the write.
 * send      Replies have SIZE bytes of FILE, from the page cache through a mapping.
 * sendfile  The same through sendfile.
 *
 * Nothing is parsed, checked or indexed. With IN_FLIGHT at 0, requests get no answer. The client
 * prints "measuring" after the warm-up, and at the end: bytes, seconds, its own CPU seconds, and
 * the p99 and p99.9 of a request in seconds, which are 0 unless IN_FLIGHT is 1.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
  /* The size of a fetch request, and of a produce reply. */
  SMALL = 64,
  BLOCK = 4096,
  HUGE_PAGE = 2 << 20,
  /* A turn that has received this much is written without waiting for a whole request. */
  TURN_BYTES = 4 << 20,
  /* The client moves this much in a call, which stays in its CPU's cache. */
  PIECE_BYTES = 256 << 10,
  /* Requests that the client queues at a time when none is answered. */
  UNANSWERED_BURST = 5,
  MAX_LINKS = 4096,
  /* Later requests are not timed. */
  MAX_SAMPLES = 1 << 20,
};

struct link {
  int socket;
  /* Received bytes that are not yet answered or counted. */
  size_t received;
  size_t unsent;
  bool awaits_room;
  double asked;
};

static const char *mode, *path;
static size_t size, in_flight;
static int connections, readers;
static bool fetches;
static struct link links[MAX_LINKS];
static struct epoll_event ready[MAX_LINKS];

static long check(long result, const char *what) {
  if (result < 0) {
    perror(what);
    exit(1);
  }
  return result;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static double now(void) { return seconds_on(CLOCK_MONOTONIC); }

/* Reno has no pacing timers, which cost much and gain nothing on loopback. */
static int new_socket(void) {
  int on = 1, result = check(socket(AF_INET, SOCK_STREAM, 0), "socket");
  check(setsockopt(result, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
  check(setsockopt(result, IPPROTO_TCP, TCP_CONGESTION, "reno", 4), "TCP_CONGESTION");
  return result;
}

static void watch(int poller, int operation, struct link *link, unsigned events) {
  struct epoll_event event = {.events = events, .data.ptr = link};
  check(epoll_ctl(poller, operation, link->socket, &event), "epoll_ctl");
}

static int wait_for_links(int poller, int timeout_ms) {
  int count = epoll_wait(poller, ready, MAX_LINKS, timeout_ms);
  return count < 0 && errno == EINTR ? 0 : check(count, "epoll_wait");
}

/* The server's work is over when the client has gone. */
static size_t or_end(ssize_t moved) {
  if (moved <= 0) {
    exit(0);
  }
  return moved;
}

static void send_all(int socket, const char *bytes, size_t count) {
  for (size_t sent = 0; sent < count;) {
    sent += or_end(send(socket, bytes + sent, count - sent, MSG_NOSIGNAL));
  }
}

static void serve_writes(int poller, int file, size_t file_bytes) {
  static char replies[SMALL * 1024];
  static struct link *owed[MAX_LINKS];
  char *turn = aligned_alloc(HUGE_PAGE, TURN_BYTES);
  check(turn ? 0 : -1, "aligned_alloc");
  /* Direct writes then pin few pages. A kernel without huge pages refuses, and that is all. */
  madvise(turn, TURN_BYTES, MADV_HUGEPAGE);
  send_all(links[0].socket, replies, 1);
  for (size_t used = 0, position = 0;;) {
    int count = wait_for_links(poller, -1), owed_count = 0;
    for (int i = 0; i < count && used < TURN_BYTES; i++) {
      struct link *link = ready[i].data.ptr;
      size_t got = or_end(recv(link->socket, turn + used, TURN_BYTES - used, 0));
      link->received += got;
      /* Bytes that go nowhere need not leave the CPU's cache. */
      used += file >= 0 || readers ? got : 0;
      if (link->received >= size) {
        owed[owed_count++] = link;
      }
    }
    if (!owed_count && used < TURN_BYTES) {
      continue;
    }
    if (file >= 0) {
      size_t padded = (used + BLOCK - 1) / BLOCK * BLOCK;
      position = position + padded > file_bytes ? 0 : position;
      position += check(pwrite(file, turn, padded, position), "pwrite");
    }
    for (int i = 0; i < readers; i++) {
      send_all(links[connections + i].socket, turn, used);
    }
    for (int i = 0; i < owed_count; i++) {
      send_all(owed[i]->socket, replies, in_flight ? owed[i]->received / size * SMALL : 0);
      owed[i]->received %= size;
    }
    used = 0;
  }
}

static void serve_fetches(int poller, int file, size_t file_bytes) {
  char request[SMALL];
  bool is_mapped = strcmp(mode, "send") == 0;
  char *mapping = mmap(NULL, file_bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
  check(mapping == MAP_FAILED ? -1 : 0, "mmap");
  send_all(links[0].socket, mapping, 1);
  for (off_t position = 0;;) {
    for (int i = 0, count = wait_for_links(poller, -1); i < count; i++) {
      struct link *link = ready[i].data.ptr;
      or_end(recv(link->socket, request, SMALL, MSG_WAITALL));
      position = position + size > file_bytes ? 0 : position;
      off_t end = position + size;
      if (is_mapped) {
        send_all(link->socket, mapping + position, size);
        position = end;
      }
      while (position < end) {
        or_end(sendfile(link->socket, file, &position, end - position));
      }
    }
  }
}

/* Sends one byte when it is ready. */
static void serve(int listener, int cpu) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  check(sched_setaffinity(0, sizeof cpus, &cpus), "sched_setaffinity");
  check(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
  int poller = check(epoll_create1(0), "epoll_create1");
  for (int i = 0; i < connections + readers; i++) {
    links[i].socket = check(accept(listener, NULL, NULL), "accept");
    watch(poller, EPOLL_CTL_ADD, &links[i], EPOLLIN);
  }
  if (strcmp(mode, "drop") == 0) {
    serve_writes(poller, -1, 0);
  }
  int file = check(open(path, fetches ? O_RDONLY : O_WRONLY | O_DIRECT | O_DSYNC), path);
  size_t file_bytes = check(lseek(file, 0, SEEK_END), "lseek");
  if (fetches) {
    serve_fetches(poller, file, file_bytes);
  }
  /* A direct write would have to drop cached pages first. */
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  serve_writes(poller, file, file_bytes);
}

static char piece[PIECE_BYTES], incoming[PIECE_BYTES];
static double samples[MAX_SAMPLES];
static size_t sample_count, moved;

static size_t or_later(ssize_t result) {
  if (result == 0) {
    fputs("the server has ended\n", stderr);
    exit(1);
  }
  return result < 0 && errno == EAGAIN ? 0 : check(result, "the client's socket");
}

static void ask(int poller, struct link *link, size_t requests) {
  link->unsent += requests * (fetches ? SMALL : size);
  if (requests && in_flight == 1) {
    link->asked = now();
  }
  for (size_t sent = PIECE_BYTES; link->unsent && sent == PIECE_BYTES; link->unsent -= sent) {
    size_t count = least(link->unsent, PIECE_BYTES);
    sent = or_later(send(link->socket, piece, count, MSG_DONTWAIT | MSG_NOSIGNAL));
    moved += in_flight ? 0 : sent;
  }
  bool awaits_room = link->unsent || !in_flight;
  if (awaits_room != link->awaits_room) {
    link->awaits_room = awaits_room;
    watch(poller, EPOLL_CTL_MOD, link, EPOLLIN | (awaits_room ? EPOLLOUT : 0));
  }
}

static void run_until(int poller, double deadline) {
  size_t reply = fetches ? size : SMALL;
  while (now() < deadline) {
    for (int i = 0, count = wait_for_links(poller, 100); i < count; i++) {
      struct link *link = ready[i].data.ptr;
      for (size_t got = ready[i].events & ~EPOLLOUT ? PIECE_BYTES : 0; got == PIECE_BYTES;) {
        got = or_later(recv(link->socket, incoming, PIECE_BYTES, MSG_DONTWAIT));
        link->received += got;
      }
      if (link >= links + connections) {
        continue;
      }
      size_t answered = link->received / reply;
      link->received %= reply;
      moved += answered * size;
      if (answered && in_flight == 1 && sample_count < MAX_SAMPLES) {
        samples[sample_count++] = now() - link->asked;
      }
      ask(poller, link, in_flight ? answered : link->unsent ? 0 : UNANSWERED_BURST);
    }
  }
}

static int ascending(const void *a, const void *b) {
  double difference = *(const double *)a - *(const double *)b;
  return (difference > 0) - (difference < 0);
}

static void load(const struct sockaddr *address, socklen_t length, double warm_up, double seconds) {
  int poller = check(epoll_create1(0), "epoll_create1");
  for (int i = 0; i < connections + readers; i++) {
    links[i].socket = new_socket();
    check(connect(links[i].socket, address, length), "connect");
    watch(poller, EPOLL_CTL_ADD, &links[i], EPOLLIN);
  }
  or_later(recv(links[0].socket, incoming, 1, 0));
  /* A device or its host may treat zeros as a special case. */
  for (size_t i = 0; i < PIECE_BYTES; i++) {
    piece[i] = rand();
  }
  for (int i = 0; i < connections; i++) {
    ask(poller, &links[i], in_flight);
  }
  run_until(poller, now() + warm_up);
  puts("measuring");
  fflush(stdout);
  moved = sample_count = 0;
  double began = now(), spent = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  run_until(poller, began + seconds);
  double lasted = now() - began;
  qsort(samples, sample_count, sizeof *samples, ascending);
  printf("%zu %f %f %f %f\n", moved, lasted, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - spent,
         samples[sample_count * 99 / 100], samples[sample_count * 999 / 1000]);
}

int main(int argc, char **argv) {
  if (argc != 10 || atol(argv[3]) < 1 || atoi(argv[4]) + atoi(argv[6]) > MAX_LINKS) {
    fputs("expected MODE FILE SIZE CONNECTIONS IN_FLIGHT READERS WARM_UP_S SECONDS CPU\n", stderr);
    return 2;
  }
  mode = argv[1], path = argv[2], size = atol(argv[3]);
  connections = atoi(argv[4]), in_flight = atoi(argv[5]), readers = atoi(argv[6]);
  fetches = strncmp(mode, "send", 4) == 0;

  struct sockaddr_in bound = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr *address = (struct sockaddr *)&bound;
  socklen_t length = sizeof bound;
  int listener = new_socket();
  check(bind(listener, address, length), "bind");
  check(listen(listener, MAX_LINKS), "listen");
  check(getsockname(listener, address, &length), "getsockname");
  if (check(fork(), "fork") == 0) {
    serve(listener, atoi(argv[9]));
  }
  close(listener);
  load(address, length, atof(argv[7]), atof(argv[8]));
  return 0;
}
