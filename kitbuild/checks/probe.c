/* Counts the calls to chosen functions of chosen libraries. calls.py preloads it.
 *
 * When a chosen library is loaded, the function's entry in its symbol table is pointed at a trampoline that
 * counts and jumps on, and so is every reference that the loader has already bound to it. The loader still
 * decides which library serves a call, no code is changed, and no signal is used.
 *
 * LD_AUDIT would report each library too, but before glibc 2.35 it corrupts arguments on aarch64.
 * Wrapping dlopen would change whose run path is searched. */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STARTED = 1, LOADED = 2, EXPORTED = 4, CROWDED = 8, SEVERAL = 16 };

/* One entry of `calls`, in a file that all processes of the check map. */
struct watch {
    int64_t remaining; /* counted down to zero */
    uint64_t seen;
    char function[1024], library[256]; /* wildcards */
    char loaded[256], rival[256];      /* the library's path; the name of another with such a function */
};

/* What one trampoline reads. */
struct slot {
    uintptr_t target;
    struct watch *watch;
    const char *name;
    uintptr_t padding;
};

#define SLOTS 1024
#define TRAMPOLINE_SIZE 16
#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)

__attribute__((visibility("hidden"), used)) struct slot slots[SLOTS];
__attribute__((visibility("hidden"))) extern const char trampolines[];

/* Only registers that the ABI leaves to linker stubs are changed, so any signature passes through. */
#if defined(__x86_64__)
#define IS_ADDRESS(t) (t == R_X86_64_JUMP_SLOT || t == R_X86_64_GLOB_DAT || t == R_X86_64_64)
#define ENTER "endbr64; lea slots+.Loffset(%rip), %r11; jmp .Lcount\n"
#define COUNT                                                                                               \
    "push %rax; mov 8(%r11), %rax; cmpq $0, (%rax); jle 1f; lock decq (%rax)\n"                             \
    "1: pop %rax; jmp *(%r11)\n"
#elif defined(__aarch64__)
#define IS_ADDRESS(t) (t == R_AARCH64_JUMP_SLOT || t == R_AARCH64_GLOB_DAT || t == R_AARCH64_ABS64)
#define ENTER "hint #34; adrp x16, slots+.Loffset; add x16, x16, :lo12:slots+.Loffset; b .Lcount\n"
#define COUNT                                                                                               \
    "stp x0, x1, [sp, #-16]!; ldr x17, [x16, #8]; ldr x0, [x17]; cmp x0, #0; b.le 2f\n"                     \
    "1: ldxr x0, [x17]; sub x0, x0, #1; stxr w1, x0, [x17]; cbnz w1, 1b\n"                                  \
    "2: ldp x0, x1, [sp], #16; ldr x16, [x16]; br x16\n"
#else
#error "calls can be counted on x86_64 and aarch64 only"
#endif

__asm__(".pushsection .text; .balign 16; .globl trampolines; .hidden trampolines; trampolines:\n"
        ".set .Loffset, 0; .rept " TEXT(SLOTS) "\n" ENTER
        ".balign 16; .set .Loffset, .Loffset+32; .endr\n"
        ".Lcount: " COUNT ".popsection\n");

static struct watch *watches;
static size_t watch_count, slot_count;
static unsigned long long objects_seen;

typedef struct dl_phdr_info object;

static uintptr_t dynamic_value(const object *o, int64_t tag) {
    for (const Elf64_Phdr *p = o->dlpi_phdr; p < o->dlpi_phdr + o->dlpi_phnum; p++)
        if (p->p_type == PT_DYNAMIC)
            for (const Elf64_Dyn *d = (void *)(o->dlpi_addr + p->p_vaddr); d->d_tag != DT_NULL; d++)
                if (d->d_tag == tag) return d->d_un.d_val;
    return 0;
}

/* The loader adds the base address itself, unless the dynamic section is read-only. */
static void *dynamic_table(const object *o, int64_t tag) {
    uintptr_t value = dynamic_value(o, tag);
    return (void *)(value && value < o->dlpi_addr ? value + o->dlpi_addr : value);
}

static size_t symbol_count(const object *o) {
    const uint32_t *hash = dynamic_table(o, DT_HASH), *gnu = dynamic_table(o, DT_GNU_HASH);
    if (!gnu) return hash ? hash[1] : 0;
    const uint32_t *buckets = gnu + 4 + 2 * gnu[2], *chains = buckets + gnu[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < gnu[0]; i++)
        if (buckets[i] > last) last = buckets[i];
    if (!last) return 0;
    while (!(chains[last - gnu[1]] & 1)) last++;
    return last + 1;
}

static int protection(const object *o, uintptr_t page, uintptr_t page_size) {
    int flags = 0;
    for (const Elf64_Phdr *p = o->dlpi_phdr; p < o->dlpi_phdr + o->dlpi_phnum; p++) {
        uintptr_t start = (o->dlpi_addr + p->p_vaddr) & -page_size;
        uintptr_t end = o->dlpi_addr + p->p_vaddr + p->p_memsz;
        if (p->p_type == PT_GNU_RELRO && start <= page && page + page_size <= end) return PROT_READ;
        if (p->p_type == PT_LOAD && start <= page && page < end)
            flags = PROT_READ | (p->p_flags & PF_W ? PROT_WRITE : 0) | (p->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return flags;
}

/* If mprotect fails, calls are not counted: the check can fail wrongly, but not pass wrongly. */
static void overwrite(const object *o, void *place, const void *value, size_t size) {
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t pages[] = {(uintptr_t)place & -page_size, ((uintptr_t)place + size - 1) & -page_size};
    int refused = 0;
    for (int i = 0; i < 2; i++)
        refused |= mprotect((void *)pages[i], page_size, protection(o, pages[i], page_size) | PROT_WRITE);
    if (!refused) memcpy(place, value, size);
    for (int i = 0; i < 2; i++) mprotect((void *)pages[i], page_size, protection(o, pages[i], page_size));
}

static uintptr_t trampoline(size_t slot) { return (uintptr_t)trampolines + slot * TRAMPOLINE_SIZE; }

static size_t slot_at(uintptr_t address) { return (address - trampoline(0)) / TRAMPOLINE_SIZE; }

static void note(struct watch *w, uint64_t fact) { __atomic_fetch_or(&w->seen, fact, __ATOMIC_RELAXED); }

static void divert(const object *o, Elf64_Sym *symbol, const char *name, struct watch *w) {
    uintptr_t target = o->dlpi_addr + symbol->st_value;
    /* Several watches on one function form a chain, in which each must appear only once. */
    for (size_t i = slot_at(target); i < SLOTS; i = slot_at(slots[i].target))
        if (slots[i].watch == w) return;
    if (slot_count == SLOTS) {
        note(w, CROWDED);
        return;
    }
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        target = ((uintptr_t(*)(unsigned long, void *))target)(getauxval(AT_HWCAP), NULL);
    slots[slot_count] = (struct slot){target, w, name, 0};
    Elf64_Sym diverted = *symbol;
    diverted.st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_FUNC);
    diverted.st_value = trampoline(slot_count++) - o->dlpi_addr;
    overwrite(o, symbol, &diverted, sizeof diverted);
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int is_same_file(const char *one, const char *other) {
    char first[PATH_MAX], second[PATH_MAX];
    return realpath(one, first) && realpath(other, second) && !strcmp(first, second);
}

static void divert_symbols(const object *o) {
    char resolved[PATH_MAX];
    const char *file = file_name(o->dlpi_name), *names = dynamic_table(o, DT_STRTAB);
    const char *real_file = realpath(o->dlpi_name, resolved) ? file_name(resolved) : file;
    const char *path = *o->dlpi_name == '/' || real_file == file ? o->dlpi_name : resolved;
    if (strlen(path) >= sizeof watches->loaded) path = real_file != file ? resolved : file;
    if (strlen(path) >= sizeof watches->loaded) path = file;
    Elf64_Sym *symbols = dynamic_table(o, DT_SYMTAB), *end = symbols + symbol_count(o);
    for (struct watch *w = watches; w < watches + watch_count; w++) {
        int chosen = *file && (!fnmatch(w->library, file, 0) || !fnmatch(w->library, real_file, 0));
        int literal = !strpbrk(w->function, "*?[");
        if (chosen && !(w->seen & EXPORTED)) strncpy(w->loaded, path, sizeof w->loaded - 1);
        if (chosen) note(w, LOADED);
        for (Elf64_Sym *s = symbols; s < end; s++) {
            int type = ELF64_ST_TYPE(s->st_info);
            const char *name = names + s->st_name;
            if (s->st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC)) continue;
            if (literal ? strcmp(w->function, name) : fnmatch(w->function, name, 0)) continue;
            if (!chosen) {
                strncpy(w->rival, *file ? file : "the program itself", sizeof w->rival - 1);
                break;
            }
            if (strcmp(w->loaded, path) && !is_same_file(w->loaded, path)) note(w, SEVERAL);
            note(w, EXPORTED);
            divert(o, s, name, w);
        }
    }
}

static void divert_references(const object *o, int64_t table_tag, int64_t size_tag, size_t first_slot) {
    const Elf64_Rela *r = dynamic_table(o, table_tag);
    const Elf64_Sym *symbols = dynamic_table(o, DT_SYMTAB);
    const char *names = dynamic_table(o, DT_STRTAB);
    for (size_t left = dynamic_value(o, size_tag) / sizeof *r; left; left--, r++) {
        uint32_t type = ELF64_R_TYPE(r->r_info);
        if (!IS_ADDRESS(type)) continue;
        void *place = (void *)(o->dlpi_addr + r->r_offset);
        const char *name = names + symbols[ELF64_R_SYM(r->r_info)].st_name;
        uintptr_t bound;
        memcpy(&bound, place, sizeof bound);
        for (size_t i = first_slot; i < slot_count; i++)
            if (bound == slots[i].target && !strcmp(name, slots[i].name)) {
                bound = trampoline(i);
                overwrite(o, place, &bound, sizeof bound);
            }
    }
}

struct scan {
    enum { COUNTING, SYMBOLS, REFERENCES } phase;
    size_t index, total, first_slot;
    unsigned long long arrivals;
};

static int visit(object *o, size_t size, void *data) {
    struct scan *scan = data;
    (void)size;
    if (scan->phase == COUNTING) {
        scan->total++;
        scan->arrivals = o->dlpi_adds - objects_seen;
    } else if (scan->index++ + scan->arrivals < scan->total) {
        /* An old object: new ones are at the end of the list. */
    } else if (scan->phase == SYMBOLS) {
        divert_symbols(o);
    } else if (slot_count > scan->first_slot) {
        divert_references(o, DT_RELA, DT_RELASZ, scan->first_slot);
        divert_references(o, DT_JMPREL, DT_PLTRELSZ, scan->first_slot);
    }
    return 0;
}

static void map_watches(void) {
    const char *path = getenv("KITBUILD_CALLS"); /* none until libc has started */
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    off_t size = lseek(file, 0, SEEK_END);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (memory == MAP_FAILED) return;
    watches = memory;
    watch_count = size / sizeof *watches;
    for (size_t i = 0; i < watch_count; i++) note(&watches[i], STARTED);
    /* An emulated program's children may be the host's. qemu sets the variable again for the others. */
    char *preload = getenv("LD_PRELOAD");
    if (preload && getenv("KITBUILD_CALLS_EMULATED")) *preload = '\0';
}

/* The start-up code that compilers put into every library calls this profiling hook if it exists:
 * after relocation and before the library's constructors, at program start and in dlopen alike. */
void __gmon_start__(void) {
    static char busy;
    if (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE)) return;
    int saved = errno;
    if (!watches) map_watches();
    if (watches) {
        struct scan scan = {.first_slot = slot_count};
        for (; scan.phase <= REFERENCES; scan.phase++, scan.index = 0) dl_iterate_phdr(visit, &scan);
        objects_seen += scan.arrivals;
    }
    errno = saved;
    __atomic_clear(&busy, __ATOMIC_RELEASE);
}

__attribute__((constructor)) static void start(void) { __gmon_start__(); }
