/* Separates the copy from the job's mapped files. A mapping keeps its file open, and with it the
 * file's locks and, once it is deleted, its space. A shared one would also let the copy write.
 *
 * The job waits for this, so it takes no lock that another of the job's threads may have held. */
#include "../sampler.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct mapping {
    uint64_t start, end, inode;
    const char *permissions, *path;
};

static char *read_maps(size_t *lines)
{
    int file = open("/proc/self/maps", O_RDONLY);
    char *text = NULL;
    size_t used = 0;
    for (ssize_t got = 1; got; used += got) {
        enum { CHUNK = 1 << 16 };
        if (!(text = realloc(text, used + CHUNK + 1)) || (got = read(file, text + used, CHUNK)) < 0)
            return NULL;
    }
    syscall(SYS_close, file);
    text[used] = 0;
    for (char *end = text; (end = strchr(end, '\n')); ++*lines)
        *end++ = 0;
    return text;
}

/* Parses a line of the form "start-end permissions offset device inode path". */
static struct mapping parse(char *line)
{
    struct mapping found = {.start = strtoul(line, &line, 16)};
    found.end = strtoul(line + 1, &line, 16);
    found.permissions = ++line;
    for (int skipped = 0; skipped < 3; skipped++)
        line = strchr(line, ' ') + 1;
    found.inode = strtoul(line, &line, 10);
    found.path = line + strspn(line, " ");
    return found;
}

static struct mapping *read_mappings(size_t *count)
{
    char *line = read_maps(count);
    struct mapping *all = line ? malloc(*count * sizeof *all) : NULL;
    for (size_t at = 0; all && at < *count; at++, line += strlen(line) + 1)
        all[at] = parse(line);
    return all;
}

static bool put_zeros(uint64_t start, uint64_t end, bool is_writable)
{
    return syscall(SYS_mmap, start, end - start, PROT_READ | (is_writable ? PROT_WRITE : 0),
                   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0l) != -1;
}

static bool is_code(const struct mapping *one, const struct mapping *all, size_t count)
{
    enum { MOST_PARTS = 8 }; /* A library has at most this many mappings, side by side. */
    size_t own = one - all;
    for (size_t at = own < MOST_PARTS ? 0 : own - MOST_PARTS; at < count && at <= own + MOST_PARTS; at++)
        if (all[at].inode == one->inode && all[at].permissions[2] == 'x')
            return true;
    /* A library that is all data still has symbols. */
    const char *suffix = strstr(strrchr(one->path, '/') ?: "", ".so");
    return suffix && (!suffix[3] || suffix[3] == '.');
}

static bool is_needed(const struct mapping *one, const struct mapping *all, size_t count)
{
    bool is_shared = one->permissions[3] == 's';
    if (is_shared && one->permissions[1] == 'w')
        return false;
    bool is_heap = !one->inode || !strncmp(one->path, "/anon_hugepage", 14) || !strncmp(one->path, "/dev/zero", 9);
    bool is_of_libc = strstr(one->path, "/lib/locale/") || strstr(one->path, "/gconv/");
    return (is_heap && !is_shared) || is_of_libc || is_code(one, all, count);
}

/* A destructor may call the GPU's driver, whose state is the job's. That call then ends the copy. */
static bool is_driver_code(const struct mapping *one)
{
    return one->permissions[2] == 'x' && (strstr(one->path, "/libcuda.so") || strstr(one->path, "/libnvidia-"));
}

/* Replaces the mappings that the copy does not need with zeros. Like neighbours share one call,
 * since a job may have tens of thousands. A run is kept short, since the kernel first builds a tree
 * of its mappings. */
bool replace_mapped_files(void *spared)
{
    enum { LONGEST_RUN = 32 };
    size_t count = 0;
    struct mapping *all = read_mappings(&count);
    struct range run = {0};
    bool is_writable = false;
    for (struct mapping *one = all; all && one < all + count; one++) {
        if (one->start == (uint64_t)spared || (!is_driver_code(one) && is_needed(one, all, count)))
            continue;
        if (one->start != run.end || is_writable != (one->permissions[1] == 'w') || !((one - all) % LONGEST_RUN)) {
            if (run.end && !put_zeros(run.start, run.end, is_writable))
                return false;
            run.start = one->start;
            is_writable = one->permissions[1] == 'w';
        }
        run.end = one->end;
    }
    return all && (!run.end || put_zeros(run.start, run.end, is_writable));
}

/* Maps zeros where a driver's MADV_DONTFORK kept a sampled block from the copy, since the probe
 * would still look into it. */
void fill_missing_blocks(void)
{
    size_t count = 0;
    const struct mapping *all = read_mappings(&count);
    for (const struct sample *block = tables.samples; all && block < tables.samples + tables.samples_used; block++) {
        if (block->kind == KIND_DEVICE)
            continue;
        uint64_t first = block->address & -PAGE, last = (block->address + block->size + PAGE - 1) & -PAGE;
        for (size_t at = 1; first && block->size >= PAGE && at < count && all[at - 1].end < last; at++) {
            uint64_t start = all[at - 1].end > first ? all[at - 1].end : first;
            uint64_t end = all[at].start < last ? all[at].start : last;
            if (start < end)
                put_zeros(start, end, true);
        }
    }
}
