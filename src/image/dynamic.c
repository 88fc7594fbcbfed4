/* The dynamic section is a list of tag and value pairs. Most values are addresses, which the
 * loadable segments turn into places in the file.
 *
 * Symbol versioning uses three tables. DT_VERDEF lists the versions that a file defines, and
 * DT_VERNEED those that it requires of each dependency. Both give each version an index, and
 * DT_VERSYM holds one such index for each dynamic symbol. Indexes 0 and 1 mean "no version". The
 * top bit marks a definition that is not the default one: name@V rather than name@@V. */
#include "image/dynamic.h"

#include "base/text.h"

enum { VERSION_INDEX = 0x7fff, VERSION_HIDDEN = 0x8000, FIRST_VERSION = 2 };

static uint64_t end_of(uint64_t offset, uint64_t size) {
    return size > UINT64_MAX - offset ? UINT64_MAX : offset + size;
}

uint64_t kl_elf_loaded_size(const kl_elf *elf) {
    Elf64_Phdr segment;
    uint64_t size = end_of(elf->header.e_phoff, elf->header.e_phnum * sizeof segment);
    for (size_t i = 0; kl_elf_segment_at(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_filesz &&
            end_of(segment.p_offset, segment.p_filesz) > size)
            size = end_of(segment.p_offset, segment.p_filesz);
    return size;
}

/* The bytes from address to the end of its segment. */
static kl_reader at_address(const kl_elf *elf, uint64_t address) {
    Elf64_Phdr segment;
    for (size_t i = 0; address && kl_elf_segment_at(elf, i, &segment); i++) {
        uint64_t inside = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && address >= segment.p_vaddr && inside < segment.p_filesz)
            return kl_reader_slice(&elf->file, end_of(segment.p_offset, inside),
                                   segment.p_filesz - inside);
    }
    return (kl_reader){.failed = true};
}

static uint32_t word_at(const kl_reader *table, uint64_t index) {
    return (uint32_t)kl_reader_uint_at(table, index * 4, 4);
}

static bool next_entry(kl_reader *entries, Elf64_Dyn *out) {
    return kl_read_into(entries, out, sizeof *out) && out->d_tag != DT_NULL;
}

static uint64_t value_of(kl_reader entries, int64_t tag) {
    uint64_t value = 0;
    for (Elf64_Dyn entry; next_entry(&entries, &entry);)
        if (entry.d_tag == tag)
            value = entry.d_un.d_val;
    return value;
}

static kl_error *damaged(const char *part) {
    return kl_error_new(KL_ERROR_FORMAT, "its %s is damaged", part);
}

static kl_error *read_names(kl_reader entries, kl_dynamic *out) {
    for (Elf64_Dyn entry; next_entry(&entries, &entry);) {
        int64_t tag = entry.d_tag;
        bool is_needed = tag == DT_NEEDED || tag == DT_FILTER || tag == DT_AUXILIARY;
        if (!is_needed && tag != DT_SONAME && tag != DT_RPATH && tag != DT_RUNPATH)
            continue;
        const char *name = kl_reader_string_at(&out->symbols.names, entry.d_un.d_val);
        if (!name)
            return damaged("list of dependencies");
        if (!is_needed) {
            *(tag == DT_SONAME  ? &out->soname
              : tag == DT_RPATH ? &out->rpath
                                : &out->runpath) = name;
            continue;
        }
        kl_needed *needed = KL_PUSH(out->needed, out->needed_count);
        if (!needed)
            return kl_error_no_memory();
        *needed = (kl_needed){name, tag == DT_AUXILIARY};
    }
    return NULL;
}

static kl_error *add_version(kl_dynamic *out, unsigned index, kl_elf_version version) {
    if (!version.name)
        return damaged("table of symbol versions");
    while (out->version_count <= (index & VERSION_INDEX))
        if (!KL_PUSH(out->versions, out->version_count))
            return kl_error_no_memory();
    out->versions[index & VERSION_INDEX] = version;
    return NULL;
}

static kl_error *read_defined_versions(kl_reader table, kl_dynamic *out) {
    Elf64_Verdef entry;
    Elf64_Verdaux first;
    for (uint64_t at = 0;; at += entry.vd_next) {
        if (!kl_read_at(&table, at, &entry, sizeof entry) || entry.vd_version != VER_DEF_CURRENT ||
            !kl_read_at(&table, at + entry.vd_aux, &first, sizeof first))
            return damaged("table of symbol versions");
        kl_elf_version version = {.name = kl_reader_string_at(&out->symbols.names, first.vda_name)};
        kl_error *err = add_version(out, entry.vd_ndx, version);
        if (err || !entry.vd_next)
            return err;
    }
}

static kl_error *read_required_versions(kl_reader table, kl_dynamic *out) {
    Elf64_Verneed entry;
    Elf64_Vernaux item;
    size_t total = 0;
    for (uint64_t at = 0;; at += entry.vn_next) {
        kl_read_at(&table, at, &entry, sizeof entry);
        const char *file = kl_reader_string_at(&out->symbols.names, entry.vn_file);
        if (entry.vn_version != VER_NEED_CURRENT || !file)
            return damaged("table of symbol versions");
        for (uint64_t item_at = at + entry.vn_aux;; item_at += item.vna_next) {
            if (!kl_read_at(&table, item_at, &item, sizeof item) || ++total > VERSION_INDEX)
                return damaged("table of symbol versions");
            kl_elf_version version = {kl_reader_string_at(&out->symbols.names, item.vna_name), file,
                                      item.vna_flags & VER_FLG_WEAK};
            kl_error *err = add_version(out, item.vna_other, version);
            if (err)
                return err;
            if (!item.vna_next)
                break;
        }
        if (!entry.vn_next)
            return NULL;
    }
}

/* DT_GNU_HASH, in 32-bit words: bucket count, first hashed symbol, Bloom filter size, Bloom shift;
 * the filter, in 64-bit words; the buckets; then each symbol's hash, odd at the end of a chain. */
typedef struct gnu_layout {
    uint32_t bucket_count, first, filter_size, shift;
} gnu_layout;

static uint64_t gnu_buckets(const gnu_layout *layout) {
    return 4 + 2 * (uint64_t)layout->filter_size;
}

static uint64_t gnu_chain(const gnu_layout *layout, uint64_t symbol) {
    return gnu_buckets(layout) + layout->bucket_count + symbol - layout->first;
}

/* Nothing records the number of dynamic symbols, but the hash table ends with the last of them. */
static bool count_symbols(kl_dynamic *out) {
    size_t room = out->symbols.entries.size / sizeof(Elf64_Sym);
    const kl_reader *table = &out->gnu_hash;
    gnu_layout layout;
    if (!kl_read_at(table, 0, &layout, sizeof layout)) {
        out->symbols.count = word_at(&out->sysv_hash, 1);
        return out->symbols.count <= room;
    }
    if (gnu_buckets(&layout) + layout.bucket_count > table->size / 4 ||
        (layout.filter_size & (layout.filter_size - 1)))
        return false;
    uint64_t last = 0;
    for (uint32_t i = 0; i < layout.bucket_count; i++) {
        uint32_t start = word_at(table, gnu_buckets(&layout) + i);
        last = start > last ? start : last;
    }
    while (last && last < room && !(word_at(table, gnu_chain(&layout, last)) & 1))
        last++;
    out->symbols.count = last ? last + 1 : 0;
    return out->symbols.count <= room;
}

static bool find_relocations(const kl_elf *elf, uint64_t address, uint64_t size, uint64_t skipped,
                             kl_reader *out) {
    if (!address || !size)
        return true;
    kl_reader table = at_address(elf, address);
    uint64_t start = skipped < size / sizeof(Elf64_Rela) ? skipped * sizeof(Elf64_Rela) : size;
    *out = kl_reader_slice(&table, start, size - start);
    return !out->failed;
}

static kl_error *read_tables(kl_reader entries, kl_dynamic *out) {
    const kl_elf *elf = &out->elf;
    out->flags_1 = value_of(entries, DT_FLAGS_1);
    out->symbols.names = at_address(elf, value_of(entries, DT_STRTAB));
    out->symbols.entries = at_address(elf, value_of(entries, DT_SYMTAB));
    out->gnu_hash = at_address(elf, value_of(entries, DT_GNU_HASH));
    out->sysv_hash = at_address(elf, value_of(entries, DT_HASH));
    out->symbol_versions = at_address(elf, value_of(entries, DT_VERSYM));
    if (out->symbols.names.failed || out->symbols.entries.failed)
        return damaged("dynamic section");
    if (!count_symbols(out))
        return damaged("symbol hash table");
    /* The relative relocations come first, are most of the table, and name no symbol. */
    if (!find_relocations(elf, value_of(entries, DT_RELA), value_of(entries, DT_RELASZ),
                          value_of(entries, DT_RELACOUNT), &out->relocations[0]) ||
        !find_relocations(elf, value_of(entries, DT_JMPREL), value_of(entries, DT_PLTRELSZ), 0,
                          &out->relocations[1]))
        return damaged("relocation table");

    kl_error *err = read_names(entries, out);
    uint64_t defined = value_of(entries, DT_VERDEF), required = value_of(entries, DT_VERNEED);
    out->defines_versions = defined != 0;
    if (!err && defined)
        err = read_defined_versions(at_address(elf, defined), out);
    if (!err && required)
        err = read_required_versions(at_address(elf, required), out);
    return err;
}

kl_error *kl_dynamic_open(const kl_elf *elf, kl_dynamic *out) {
    /* On x86-64 a file with no PT_GNU_STACK gets an executable stack. */
    *out = (kl_dynamic){.elf = *elf, .executable_stack = elf->header.e_machine == EM_X86_64};
    if (elf->header.e_phentsize != sizeof(Elf64_Phdr))
        return damaged("program header table");
    Elf64_Phdr segment;
    uint64_t address = 0;
    for (size_t i = 0; kl_elf_segment_at(elf, i, &segment); i++) {
        if (segment.p_type == PT_DYNAMIC && segment.p_filesz) {
            address = segment.p_vaddr;
        } else if (segment.p_type == PT_INTERP) {
            out->interpreter = kl_reader_string_at(&elf->file, segment.p_offset);
        } else if (segment.p_type == PT_GNU_STACK) {
            out->executable_stack = segment.p_flags & PF_X;
        } else if (segment.p_type == PT_TLS) {
            out->tls_size = segment.p_memsz;
            out->tls_align = segment.p_align;
        }
    }
    if (!address)
        return kl_error_new(KL_ERROR_FORMAT, "it has no dynamic section, like a static program or "
                                             "a file of debug information");
    return read_tables(at_address(elf, address), out);
}

bool kl_dynamic_open_file(const char *path, kl_dynamic *out) {
    kl_mapping file = {0};
    kl_elf elf = {0};
    *out = (kl_dynamic){0};
    kl_error *err = kl_file_map(path, &file);
    if (!err)
        err = kl_elf_open(file.data, file.size, &elf);
    if (!err)
        err = kl_dynamic_open(&elf, out);
    out->mapping = file;
    bool ok = !err && elf.header.e_type == ET_DYN;
    if (!ok)
        kl_dynamic_close(out);
    kl_error_free(err);
    return ok;
}

void kl_dynamic_close(kl_dynamic *dynamic) {
    kl_file_unmap(&dynamic->mapping);
    kl_free(dynamic->needed);
    kl_free(dynamic->versions);
    *dynamic = (kl_dynamic){0};
}

bool kl_symbol_is_exported(const Elf64_Sym *symbol) {
    unsigned type = ELF64_ST_TYPE(symbol->st_info), seen = ELF64_ST_VISIBILITY(symbol->st_other);
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           (seen == STV_DEFAULT || seen == STV_PROTECTED) && type != STT_SECTION &&
           type != STT_FILE && (symbol->st_value || symbol->st_shndx == SHN_ABS || type == STT_TLS);
}

static unsigned version_word(const kl_dynamic *dynamic, size_t index) {
    return (unsigned)kl_reader_uint_at(&dynamic->symbol_versions, index * 2, 2);
}

const kl_elf_version *kl_dynamic_symbol_version(const kl_dynamic *dynamic, size_t index) {
    size_t slot = version_word(dynamic, index) & VERSION_INDEX;
    bool known = slot >= FIRST_VERSION && slot < dynamic->version_count;
    return known && dynamic->versions[slot].name ? &dynamic->versions[slot] : NULL;
}

bool kl_dynamic_defines_version(const kl_dynamic *dynamic, const char *name) {
    for (size_t i = 0; i < dynamic->version_count; i++) {
        const kl_elf_version *version = &dynamic->versions[i];
        if (version->name && !version->file && kl_equal(version->name, name))
            return true;
    }
    return false;
}

/* A reference with a version takes that version, or a definition with none. A reference without
 * takes the default version, or the oldest, which is what it meant before versions were added. */
static bool accepts(const kl_dynamic *dynamic, size_t index, const kl_lookup *lookup) {
    Elf64_Sym symbol;
    const char *name = kl_elf_symbol_at(&dynamic->symbols, index, &symbol);
    if (!kl_symbol_is_exported(&symbol) || !kl_equal(name, lookup->name))
        return false;
    if (lookup->takes_any_version)
        return true;
    unsigned word = version_word(dynamic, index);
    if (!lookup->version)
        return !(word & VERSION_HIDDEN) || (word & VERSION_INDEX) <= FIRST_VERSION;
    const kl_elf_version *version = kl_dynamic_symbol_version(dynamic, index);
    return version ? kl_equal(version->name, lookup->version) : !(word & VERSION_HIDDEN);
}

/* DT_HASH, in 32-bit words: bucket count, symbol count, the buckets, each symbol's successor. */
static size_t find_sysv(const kl_dynamic *dynamic, const kl_lookup *lookup) {
    uint32_t buckets = word_at(&dynamic->sysv_hash, 0), hash = 0;
    if (!buckets)
        return 0;
    for (const unsigned char *c = (const unsigned char *)lookup->name; *c; c++) {
        hash = (hash << 4) + *c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    size_t index = word_at(&dynamic->sysv_hash, 2 + (uint64_t)(hash % buckets));
    for (size_t steps = 0; index && steps < dynamic->symbols.count; steps++) {
        if (accepts(dynamic, index, lookup))
            return index;
        index = word_at(&dynamic->sysv_hash, 2 + (uint64_t)buckets + index);
    }
    return 0;
}

size_t kl_dynamic_find(const kl_dynamic *dynamic, const kl_lookup *lookup) {
    const kl_reader *table = &dynamic->gnu_hash;
    gnu_layout layout;
    if (!kl_read_at(table, 0, &layout, sizeof layout))
        return find_sysv(dynamic, lookup);
    uint64_t hash = lookup->hash, filter;
    kl_read_at(table, sizeof layout + (hash / 64 & (layout.filter_size - 1)) * sizeof filter,
               &filter, sizeof filter);
    if (!(filter >> hash % 64 & filter >> (hash >> layout.shift % 64) % 64 & 1) ||
        !layout.bucket_count)
        return 0;
    size_t index = word_at(table, gnu_buckets(&layout) + hash % layout.bucket_count);
    for (; index && index < dynamic->symbols.count; index++) {
        uint32_t stored = word_at(table, gnu_chain(&layout, index));
        if ((stored | 1) == (hash | 1) && accepts(dynamic, index, lookup))
            return index;
        if (stored & 1)
            break;
    }
    return 0;
}

kl_lookup kl_lookup_of(const char *name, const char *version) {
    uint32_t hash = 5381;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        hash = hash * 33 + *c;
    return (kl_lookup){name, version, .hash = hash};
}

size_t kl_dynamic_find_any(const kl_dynamic *dynamic, const char *name) {
    kl_lookup lookup = kl_lookup_of(name, NULL);
    lookup.takes_any_version = true;
    return kl_dynamic_find(dynamic, &lookup);
}

bool kl_dynamic_next_relocation(const kl_dynamic *dynamic, size_t *position, Elf64_Rela *out) {
    size_t first_count = dynamic->relocations[0].size / sizeof *out;
    for (;;) {
        size_t index = (*position)++;
        bool second = index >= first_count;
        if (!kl_read_at(&dynamic->relocations[second],
                        (second ? index - first_count : index) * sizeof *out, out, sizeof *out))
            return false;
        uint64_t type = ELF64_R_TYPE(out->r_info);
        if (type != R_X86_64_NONE && type != R_X86_64_RELATIVE && type != R_AARCH64_RELATIVE)
            return true;
    }
}
