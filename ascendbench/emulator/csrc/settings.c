/* The emulated machine, read from "key=value" words in ASCENDBENCH_EMULATOR (written by machine.py). */
#include "emulator.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SETTINGS 512

static struct {
    const char *key, *text;
    double number;
} settings[MAX_SETTINGS];
static int count;
static char *words;

__attribute__((constructor)) static void read_settings(void) {
    const char *text = getenv("ASCENDBENCH_EMULATOR");
    char *rest = words = strdup(text ? text : "");
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    for (char *word; count < MAX_SETTINGS && (word = strsep(&rest, " "));) {
        char *value = strchr(word, '=');
        if (!value) continue;
        *value++ = '\0';
        settings[count].key = word;
        settings[count].text = value;
        settings[count++].number = strtod_l(value, NULL, plain);
    }
    freelocale(plain);
}

static int find(const char *key) {
    for (int i = 0; i < count; i++)
        if (!strcmp(settings[i].key, key)) return i;
    return -1;
}

const char *setting_text(const char *key) {
    int i = find(key);
    return i < 0 ? "" : settings[i].text;
}

double setting(const char *key) {
    int i = find(key);
    return i < 0 ? 0 : settings[i].number;
}

/* 0 when the device does not have the fault. */
double fault_amount(const char *kind, int device) {
    char key[64];
    snprintf(key, sizeof key, "%s@%d", kind, device);
    return setting(key);
}

/* What the processes of one machine share is kept in files, one per fact and device. */
bool state_path(char *path, size_t capacity, const char *what, int device) {
    const char *folder = getenv("ASCENDBENCH_EMULATOR_STATE");
    return folder && (size_t)snprintf(path, capacity, "%s/%s-%d", folder, what, device) < capacity;
}
