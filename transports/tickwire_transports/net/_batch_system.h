/* What differs between Linux, Windows and plain POSIX, in POSIX's words.
 *
 * macOS gets the plain POSIX code. -DPLAIN_POSIX selects that on Linux too, so that tests run it.
 */
#if defined(__linux__) && !defined(PLAIN_POSIX)
#define LINUX 1
#else
#define LINUX 0
#endif

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32

#include <winsock2.h>
#include <ws2tcpip.h>

#include <iphlpapi.h>
#include <mswsock.h>

typedef WSAMSG Message;
#define msg_name name
#define msg_namelen namelen
#define msg_iov lpBuffers
#define msg_iovlen dwBufferCount
#define msg_control Control.buf
#define msg_controllen Control.len
#define msg_flags dwFlags

typedef WSABUF Buffer;
#define iov_base buf
#define iov_len len

typedef WSACMSGHDR ControlHeader;
#define CONTROL(macro) WSA_CMSG_##macro

#define WOULD_BLOCK WSAEWOULDBLOCK
#define NO_BUFFERS WSAENOBUFS

static int socket_error(void) { return WSAGetLastError(); }

static PyObject *raise_socket_error(void) { return PyErr_SetFromWindowsErr(socket_error()); }

static double monotonic(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (double)count.QuadPart / (double)frequency.QuadPart;
}

typedef struct { SOCKET fd; LPFN_WSARECVMSG receive; } Socket;

static bool adopt_socket(Socket *sock, int fd) {
    GUID id = WSAID_WSARECVMSG;
    DWORD size;
    sock->fd = (SOCKET)fd;
    return WSAIoctl(sock->fd, SIO_GET_EXTENSION_FUNCTION_POINTER, &id, sizeof id, &sock->receive,
                    sizeof sock->receive, &size, NULL, NULL) == 0;
}

static Py_ssize_t receive_message(const Socket *sock, Message *message) {
    DWORD size;
    return sock->receive(sock->fd, message, &size, NULL, NULL) == 0 ? (Py_ssize_t)size : -1;
}

static bool send_message(const Socket *sock, Message *message) {
    DWORD size;
    if (message->msg_controllen) return WSASendMsg(sock->fd, message, 0, &size, NULL, NULL) == 0;
    return WSASendTo(sock->fd, message->msg_iov, message->msg_iovlen, &size, 0, message->msg_name,
                     message->msg_namelen, NULL, NULL) == 0;
}

#else

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

typedef struct msghdr Message;
typedef struct iovec Buffer;
typedef struct cmsghdr ControlHeader;
#define CONTROL(macro) CMSG_##macro

#define WOULD_BLOCK EAGAIN
#define NO_BUFFERS ENOBUFS

static int socket_error(void) { return errno; }

static PyObject *raise_socket_error(void) { return PyErr_SetFromErrno(PyExc_OSError); }

static double seconds(struct timespec time) { return (double)time.tv_sec + time.tv_nsec * 1e-9; }

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return seconds(time);
}

static double monotonic(void) { return read_clock(CLOCK_MONOTONIC); }

typedef struct { int fd; } Socket;

static bool adopt_socket(Socket *sock, int fd) {
    sock->fd = fd;
    return true;
}

static Py_ssize_t receive_message(const Socket *sock, Message *message) {
    return recvmsg(sock->fd, message, MSG_DONTWAIT);
}

static bool send_message(const Socket *sock, Message *message) {
    return sendmsg(sock->fd, message, MSG_DONTWAIT) >= 0;
}

#endif

#if LINUX

#include <netinet/udp.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

typedef struct mmsghdr SizedMessage;

/* What a sandbox or an emulator answers to a system call that it lacks. */
static bool call_refused(void) { return errno == ENOSYS || errno == EPERM; }

#else

typedef struct { Message msg_hdr; unsigned msg_len; } SizedMessage;

#endif

/* IP_PKTINFO's two fields for an address. Windows has one. */
#ifdef _WIN32
#define PKTINFO_SOURCE ipi_addr
#else
#define PKTINFO_SOURCE ipi_spec_dst
#endif
