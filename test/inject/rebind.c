/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rewrites our libraries' tables of imported functions. Unlike a preloaded library, this leaves
 * the calls of the test, the C library and the sanitizers alone.
 */
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/inject/inject.h"

static uintptr_t dynamic_value(const struct link_map *library, int tag)
{
	for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

static void rebind(const struct link_map *library, int table_tag, int size_tag)
{
	const Elf64_Rela *table = (const Elf64_Rela *)dynamic_value(library, table_tag);
	const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(library, DT_SYMTAB);
	const char *names = (const char *)dynamic_value(library, DT_STRTAB);
	size_t count = dynamic_value(library, size_tag) / sizeof(*table);
	uintptr_t page = getpagesize();

	for (size_t i = 0; table && symbols && i < count; i++) {
		const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
		void (*stand_in)(void) = wrapper_for(names + symbol->st_name);
		uintptr_t slot = library->l_addr + table[i].r_offset;

		if (!stand_in)
			continue;
		EQ(mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE), 0);
		*(void (**)(void))slot = stand_in;
	}
}

static bool is_ours(const char *name)
{
	return strstr(name, "libdat2.") || strstr(name, "libanydapl-") || strstr(name, "libdapl");
}

void rebind_libraries(void)
{
	for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
		if (!is_ours(basename(library->l_name)))
			continue;
		rebind(library, DT_JMPREL, DT_PLTRELSZ);
		rebind(library, DT_RELA, DT_RELASZ);
	}
}
