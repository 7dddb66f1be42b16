# One non-recursive build; each directory adds to these lists in its Makefile.include.
# Libraries are named without a directory, so that all of them land in .libs.

ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir) -I$(top_srcdir)/dat/include \
	-I$(top_srcdir)/dapl/include -I$(top_srcdir)/providers/soft/include
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARN_CFLAGS)

# $ORIGIN lets an installation find its own libraries under any prefix. The slashes are padding,
# which the loader drops: it reads up to 32 bytes after the $, and valgrind 3.19 would report that
# as an overrun.
LIBRARY_LDFLAGS = -no-undefined -Wl,--enable-new-dtags \
	-Wl,-rpath,'$$ORIGIN//////////////////////////'

lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
dist_man_MANS =
pkgconfig_DATA =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md docs

include dat/Makefile.include
include dat/rma/Makefile.include
include dat/v1/Makefile.include
include dapl/Makefile.include
include providers/soft/Makefile.include
include providers/shm/Makefile.include
if HAVE_TCP
include providers/tcp/Makefile.include
include providers/auto/Makefile.include
endif
if HAVE_VERBS
include providers/verbs/Makefile.include
endif
if HAVE_FABRIC
include providers/ofi/Makefile.include
endif
include tools/Makefile.include
include tools/datinfo/Makefile.include
include examples/Makefile.include
include bench/Makefile.include
include man/Makefile.include
include test/Makefile.include
