/* The state of each card's port and links. Every port is cabled and set up, unless a fault says otherwise. */
#include "network.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DETECTED = 0, RECEIVE_TIMEOUT = 2, WHOLE_LINK = 4, PACKETS_IN_A_MESSAGE = 1000, UPTIME_SECONDS = 6 * 3600 };

/* A faulty link damages one packet of each message. The length of a file counts the messages of all processes. */
void count_message(int id, bool crosses_hosts) {
    const char *kind = crosses_hosts ? "weak-optics" : "hccs-lanes";
    char path[PATH_MAX];
    if (!fault_amount(kind, id) || !state_path(path, sizeof path, kind, id)) return;
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0) return;
    if (write(file, "", 1) != 1) checked(NULL);
    close(file);
}

static uint64_t damaged_messages(const char *kind, int id) {
    char path[PATH_MAX];
    struct stat file;
    return state_path(path, sizeof path, kind, id) && !stat(path, &file) ? (uint64_t)file.st_size : 0;
}

/* The addresses are from the range for benchmarks. Each of torchrun's hosts has its own. */
static void give_address(Port *port, int id) {
    const char *host = getenv("GROUP_RANK");
    uint8_t address[] = {198, 18, (uint8_t)(host ? atoi(host) : 0), (uint8_t)(id + 10)};
    uint8_t netmask[] = {255, 255, 0, 0}, gateway[] = {198, 18, 0, 1};
    for (int i = 0; i < 4; i++) port->address[i] = address[i], port->netmask[i] = netmask[i], port->gateway[i] = gateway[i];
}

static void give_light(Port *port, int id) {
    for (int lane = 0; lane < OPTICAL_LANES; lane++) port->rx_milliwatts[lane] = port->up ? 1.0 + 0.02 * lane : 0.0001;
    port->rx_milliwatts[((int)machine.seed + id) & (OPTICAL_LANES - 1)] /= slowdown("weak-optics", id);
    port->bad_packets = damaged_messages("weak-optics", id);
    port->packets = port->bad_packets * PACKETS_IN_A_MESSAGE;
}

/* A link runs on 4, 2 or 1 lanes, or on none. */
static void give_links(Port *port, int id) {
    int lost = (int)fmin(fault_amount("hccs-lanes", id), WHOLE_LINK), faulty = 1 + (int)fmod(fabs(machine.seed + id), HCCS_LINKS);
    for (int link = 1; link <= HCCS_LINKS; link++) port->hccs_lanes[link] = WHOLE_LINK;
    if (lost) port->hccs_lanes[faulty] = lost == 1 ? 2 : WHOLE_LINK - lost;
    port->hccs_errors[faulty] = damaged_messages("hccs-lanes", id);
    port->hccs_packets[faulty] = port->hccs_errors[faulty] * PACKETS_IN_A_MESSAGE;
}

Port port_of(int id) {
    Port port = {.exists = !machine.ddr, .up = !fault_amount("port-down", id), .tls = !fault_amount("tls-mismatch", id)};
    port.detection = port.up ? DETECTED : RECEIVE_TIMEOUT;
    port.megabits = 200000;
    port.fec = true;
    port.outages = 0;
    port.now = time(NULL), port.started = port.now - UPTIME_SECONDS;
    give_address(&port, id);
    give_light(&port, id);
    give_links(&port, id);
    return port;
}
