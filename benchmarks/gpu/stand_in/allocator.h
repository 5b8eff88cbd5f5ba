// A caching allocator with the block sizes of PyTorch's for CUDA, which reports as that one does.
//
// Its addresses cannot be read. The bytes lie in a file that is never mapped, so they count for
// no process. With backend:cudaMallocAsync it reports nothing, and each free calls the driver.
#include <c10/core/Allocator.h>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <set>
#include <sys/mman.h>
#include <unistd.h>

extern "C" int driver_take(int index, int64_t size);
extern "C" uint64_t driver_card_size();
extern "C" void driver_note_free();

constexpr size_t MB = 1 << 20;

struct Block {
    size_t size;
    char *segment;
    off_t place; // in the file
    bool is_small, is_free;
};

struct Card {
    int index;
    size_t allocated = 0, reserved = 0;
    double share_allowed = 1;
    std::map<char *, Block> blocks;
    std::set<std::pair<size_t, char *>> free_blocks[2]; // large and small, by size
};

struct Cards {
    std::recursive_mutex mutex;
    Card cards[2] = {{0}, {1}};
    int file = open(getenv("STAND_IN_LEDGER"), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    off_t file_end = 0;
    std::string settings = getenv("PYTORCH_CUDA_ALLOC_CONF") ?: "";
    bool is_async = settings.find("cudaMallocAsync") != settings.npos;

    Cards()
    {
        std::string name = "per_process_memory_fraction:";
        if (size_t at = settings.find(name); at != settings.npos)
            cards[0].share_allowed = cards[1].share_allowed = std::stod(settings.substr(at + name.size()));
    }

    static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
    static c10::Device as_cuda(Card &card) { return c10::Device(c10::kCUDA, card.index); }

    void add_free(Card &card, char *at, Block block)
    {
        card.blocks[at] = block;
        card.free_blocks[block.is_small].insert({block.size, at});
    }

    Block take_free(Card &card, char *at)
    {
        Block block = card.blocks.extract(at).mapped();
        card.free_blocks[block.is_small].erase({block.size, at});
        return block;
    }

    bool add_segment(Card &card, size_t size)
    {
        bool is_small = size <= MB;
        size = is_small ? 2 * MB : size < 10 * MB ? 20 * MB : round_up(size, 2 * MB);
        if (card.reserved + size > card.share_allowed * driver_card_size() || !driver_take(card.index, size))
            return false;
        char *at = (char *)mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        add_free(card, at, {size, at, file_end, is_small, true});
        file_end += size;
        card.reserved += size;
        return true;
    }

    void release_whole_segments(Card &card)
    {
        for (auto next = card.blocks.begin(); next != card.blocks.end();) {
            auto [at, block] = *next++;
            if (!block.is_free || at != block.segment || (next != card.blocks.end() && next->second.segment == at))
                continue;
            take_free(card, at);
            munmap(at, block.size);
            fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, block.place, block.size);
            driver_take(card.index, -block.size);
            card.reserved -= block.size;
        }
    }

    char *allocate(Card &card, size_t size)
    {
        std::lock_guard guard(mutex);
        size = round_up(size, 512);
        auto &pool = card.free_blocks[size <= MB];
        if (pool.lower_bound({size, nullptr}) == pool.end() && !add_segment(card, size)) {
            release_whole_segments(card);
            if (!add_segment(card, size)) {
                if (!is_async)
                    c10::reportOutOfMemoryToProfiler(size, card.allocated, card.reserved, as_cuda(card));
                TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. Tried to allocate ", size, " bytes.");
            }
        }
        char *at = pool.lower_bound({size, nullptr})->second;
        Block block = take_free(card, at);
        if (block.size - size > (block.is_small ? 0 : MB)) {
            add_free(card, at + size, {block.size - size, block.segment, block.place + (off_t)size, block.is_small, true});
            block.size = size;
        }
        block.is_free = false;
        card.blocks[at] = block;
        card.allocated += block.size;
        if (!is_async)
            c10::reportMemoryUsageToProfiler(at, block.size, card.allocated, card.reserved, as_cuda(card));
        return at;
    }

    void free(char *at)
    {
        std::lock_guard guard(mutex);
        Card &card = cards[cards[1].blocks.count(at)];
        Block block = card.blocks.extract(at).mapped();
        card.allocated -= block.size;
        if (is_async)
            driver_note_free();
        else
            c10::reportMemoryUsageToProfiler(at, -block.size, card.allocated, card.reserved, as_cuda(card));
        auto joins = [&](auto other) { return other->second.is_free && other->second.segment == block.segment; };
        if (auto after = card.blocks.upper_bound(at); after != card.blocks.end() && joins(after))
            block.size += take_free(card, after->first).size;
        if (auto before = card.blocks.upper_bound(at); before != card.blocks.begin() && joins(--before)) {
            Block first = take_free(card, at = before->first);
            block.size += first.size;
            block.place = first.place;
        }
        block.is_free = true;
        add_free(card, at, block);
    }

    off_t place_of(int index, const void *address)
    {
        std::lock_guard guard(mutex);
        auto [at, block] = *--cards[index].blocks.upper_bound((char *)address);
        return block.place + ((char *)address - at);
    }
};
