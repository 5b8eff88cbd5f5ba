/* Who holds how much of each card: a file named CARD.PID in the folder STAND_IN_LEDGER. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CARDS = 2, MOST_USERS = 64 };
static const uint64_t CARD_SIZE = 1ull << 30;

struct user {
    unsigned pid;
    uint64_t bytes;
};

/* Returns their sum. */
static uint64_t read_ledger(int card, struct user *users, unsigned *count)
{
    DIR *folder = opendir(getenv("STAND_IN_LEDGER"));
    uint64_t sum = 0;
    *count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder)) && *count < MOST_USERS;) {
        struct user user = {0};
        int on;
        if (sscanf(entry->d_name, "%d.%u", &on, &user.pid) != 2 || on != card || kill(user.pid, 0))
            continue;
        int file = openat(dirfd(folder), entry->d_name, O_RDONLY);
        if (read(file, &user.bytes, sizeof user.bytes) > 0) {
            users[(*count)++] = user;
            sum += user.bytes;
        }
        close(file);
    }
    if (folder)
        closedir(folder);
    return sum;
}
