/* Both sides of the handshake, over real sockets: bytes before TLS, messages inside it, and the
 * control bytes or records after it. */
#include "input.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { HELLO = 1, OFFER, DECLINE, JOIN, LINKED, ADMIT, REDIRECT, REFUSE, PROPOSE, ASK };

struct hello {
    char private_data[64];
    double peer_timeout;
    uint32_t encrypt, on_loopback, is_dispatcher, streams, cores, affordable;
    uint64_t network;
    char boot_id[40];
};

struct message {
    uint32_t version, kind;
    uint64_t message_buffer;
    uint32_t body_length, unused;
    char transport[32], choices[416], workspace[96], token[24], text[1024], body[4096];
};

static skiff_listener *listener;
static SSL_CTX *context;
static struct sockaddr_in theirs = {AF_INET}, ours = {AF_INET};
static int our_listener;
static unsigned char key[32];

static unsigned give_key(SSL *ssl, const char *name, unsigned char *out, unsigned capacity) {
    (void)ssl, (void)name, (void)capacity;
    memcpy(out, key, sizeof key);
    return sizeof key;
}

static unsigned offer_key(SSL *ssl, const char *hint, char *name, unsigned name_capacity,
                          unsigned char *out, unsigned capacity) {
    snprintf(name, name_capacity, "skiff");
    return give_key(ssl, hint, out, capacity);
}

static void set_up(void) {
    skiff_settings *settings;
    socklen_t size = sizeof ours;
    signal(SIGPIPE, SIG_IGN);
    setenv("SKIFF_TRANSPORT", "shm,tcp", true);
    MUST(skiff_listen("127.0.0.1:0", NULL, &listener) == 0 && skiff_settings_load(&settings) == 0);
    FILE *file = fopen(skiff_settings_get(settings, "key_file"), "r");
    for (size_t at = 0; at < sizeof key; at++) MUST(fscanf(file, "%2hhx", &key[at]) == 1);
    fclose(file), skiff_settings_free(settings);
    theirs.sin_addr.s_addr = ours.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    theirs.sin_port = htons(atoi(strrchr(skiff_listener_address(listener), ':') + 1));
    our_listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(our_listener, (struct sockaddr *)&ours, size) == 0 && listen(our_listener, 64) == 0);
    getsockname(our_listener, (struct sockaddr *)&ours, &size);
    context = SSL_CTX_new(TLS_method());
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_psk_client_callback(context, offer_key);
    SSL_CTX_set_psk_server_callback(context, give_key);
}

static int tuned(int socket) {
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 4000},
               sizeof(struct timeval));
    return socket;
}

static int dial(void) {
    int dialled = tuned(socket(AF_INET, SOCK_STREAM, 0));
    MUST(connect(dialled, (struct sockaddr *)&theirs, sizeof theirs) == 0);
    return dialled;
}

static void send_input(int socket) {
    static struct bytes raw;
    uint32_t length = byte(), header = length | PICK(0, 1 << 30);
    raw.size = 0;
    if (byte() & 1) put(&raw, &header, sizeof header);
    put_input(&raw, length);
    send(socket, raw.data, raw.size, 0);
}

static void fill(char *field, size_t capacity, const char *usual) {
    static struct bytes text;
    text.size = 0;
    if (!rarely()) put(&text, usual, strlen(usual));
    else if (byte() & 1) put_input(&text, byte());
    else memset(text.data, byte(), text.size = capacity - byte() % 2);
    memcpy(field, text.data, text.size < capacity ? text.size : capacity);
}

static void send_message(SSL *ssl, unsigned kind, const char *transport) {
    static struct bytes body;
    struct message message = {about(3), about(kind), about(1 << 20)};
    body.size = 0;
    put_payload(&body, byte() & 1 ? PICK(0, 4, 780) : number() % sizeof message.body);
    put_input(&body, rarely() ? byte() : 0);
    message.body_length = about(body.size);
    memcpy(message.body, body.data, body.size % sizeof message.body);
    if (kind == HELLO && !rarely()) {
        struct hello hello = {"", about(30), byte() % 3, byte() & 1, rarely(), byte(), 2, byte()};
        hello.network = number(), fill(hello.boot_id, sizeof hello.boot_id, "");
        memcpy(message.body, &hello, sizeof hello);
        message.body_length = rarely();
    }
    fill(message.transport, sizeof message.transport, transport);
    fill(message.choices, sizeof message.choices, byte() & 1 ? "auto" : "tcp,shm");
    fill(message.workspace, sizeof message.workspace, "private");
    fill(message.text, sizeof message.text, "");
    SSL_write(ssl, &message, rarely() ? 1 + number() % sizeof message : sizeof message);
}

static SSL *secured(int socket, bool listening) {
    SSL *ssl = SSL_new(context);
    SSL_set_fd(ssl, socket);
    while (SSL_get_error(ssl, listening ? SSL_accept(ssl) : SSL_connect(ssl)) ==
           SSL_ERROR_WANT_READ)
        continue;
    return ssl;
}

/* Until Skiff has read everything, and has hung up too. */
static void hang_up(int socket) {
    char ignored[16384];
    shutdown(socket, SHUT_WR);
    while (recv(socket, ignored, sizeof ignored, 0) > 0) continue;
    close(socket);
}

static void act_as_client(void) {
    struct message received = {0};
    const char *transport = "tcp";
    int socket = dial(), link = -1;
    SSL *ssl = rarely() ? NULL : secured(socket, false);
    if (ssl) {
        send_message(ssl, rarely() ? ASK : HELLO, "");
        SSL_read(ssl, &received, sizeof received);
    }
    for (int turn = 0; turn < 8 && has_input(); turn++) {
        unsigned action = ssl ? byte() % 5 : 0;
        if (action == 0) send_input(socket);
        else if (action == 1) {
            send_message(ssl, PROPOSE, transport = byte() & 1 ? "tcp" : "shm");
            SSL_read(ssl, &received, sizeof received);
        } else if (action == 2 && link < 0) {
            received.token[byte() % sizeof received.token] ^= rarely();
            send(link = dial(), received.token, sizeof received.token, 0);
        } else send_message(ssl, action == 3 ? JOIN : LINKED, transport);
    }
    if (link >= 0) send_input(link);
    hang_up(socket), close(link), SSL_free(ssl);
}

static void act_as_listener(void) {
    char address[32];
    struct message received = {0};
    skiff_endpoint *endpoint;
    snprintf(address, sizeof address, "127.0.0.1:%d", ntohs(ours.sin_port));
    MUST(skiff_connect_start(address, NULL, &endpoint) == 0);
    int socket = tuned(accept(our_listener, NULL, NULL));
    SSL *ssl = rarely() ? NULL : secured(socket, true);
    if (ssl) send_message(ssl, HELLO, ""), SSL_read(ssl, &received, sizeof received);
    for (int turn = 0; turn < 8 && has_input(); turn++) {
        unsigned action = ssl ? byte() % 4 : 0;
        if (action == 0) send_input(socket);
        else if (action == 1) SSL_read(ssl, &received, sizeof received);
        else send_message(ssl, PICK(OFFER, DECLINE, ADMIT, REDIRECT, REFUSE), received.transport);
    }
    hang_up(socket), SSL_free(ssl);
    skiff_shutdown(endpoint, 0), skiff_close(endpoint);
    expect_nothing_held();
    struct pollfd link = {our_listener, POLLIN};
    while (poll(&link, 1, 0) > 0) close(tuned(accept(our_listener, NULL, NULL)));
}

static void try_input(void) {
    skiff_endpoint *admitted;
    byte() & 1 ? act_as_client() : act_as_listener();
    while (skiff_accept(listener, 0, &admitted) == 0)
        skiff_shutdown(admitted, 0), skiff_close(admitted);
    expect_nothing_held();
}
