/* These declarations are shared by the files of libstanch-attach.so, which `stanch attach` loads. */
#pragma once
#include "../sampler.h"

#pragma GCC visibility push(hidden)

/* attach/symbols.c. The caller must hold the dynamic linker's locks. */
typedef struct dl_phdr_info loaded;
bool has_address(const loaded *object, uint64_t address, unsigned flags);
void *own_function(const char *name);
bool are_in_one_object(void *first, void *second);
uint64_t libraries_loaded(void);

/* attach/slots.c. The caller must hold the dynamic linker's locks. */
void point_slots(bool at_hooks);

#pragma GCC visibility pop
