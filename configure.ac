AC_PREREQ([2.69])
AC_INIT([anydapl], [0.1.0])
AC_CONFIG_SRCDIR([dat/Makefile.include])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_ARG_ENABLE([werror],
	[AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARN_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings"
WARN_CFLAGS="$WARN_CFLAGS -Wmissing-prototypes -Wstrict-prototypes"
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

AC_ARG_ENABLE([debug],
	[AS_HELP_STRING([--enable-debug], [compile in assertions, which abort when they fail])])
AS_IF([test "$enable_debug" = yes], [AC_DEFINE([ADAPL_DEBUG], [1], [Define for assertions.])])

# Before glibc 2.34 this is in a separate library.
AC_SEARCH_LIBS([dlopen], [dl])

PKG_CHECK_MODULES([CMOCKA], [cmocka >= 1.1], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

PKG_CHECK_MODULES([JSON_C], [json-c >= 0.13], [have_json_c=yes], [have_json_c=no])
AM_CONDITIONAL([HAVE_JSON_C], [test "$have_json_c" = yes])

# These are the library versions of rdma-core 32, which added ibv_query_gid_ex().
PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.11.32 librdmacm >= 1.3.32],
	[have_verbs=yes], [have_verbs=no])
AM_CONDITIONAL([HAVE_VERBS], [test "$have_verbs" = yes])

PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17], [have_fabric=yes], [have_fabric=no])

PKG_CHECK_MODULES([TCP], [libisal >= 2.29 openssl >= 1.1.1], [have_tcp=yes], [have_tcp=no])
AM_CONDITIONAL([HAVE_TCP], [test "$have_tcp" = yes])

test "$have_tcp" = yes || have_fabric=no
AM_CONDITIONAL([HAVE_FABRIC], [test "$have_fabric" = yes])

AC_CONFIG_FILES([Makefile dapl/anydapl-transport.pc dat/dat2.pc dat/rma/datrma.pc dat/v1/dat.pc
	providers/soft/anydapl-link.pc])
AC_OUTPUT

AC_MSG_NOTICE([

  shm provider:    yes
  tcp and auto:    $have_tcp (need ISA-L 2.29 and OpenSSL 1.1.1, or later)
  verbs provider:  $have_verbs (needs libibverbs and librdmacm from rdma-core 32 or later)
  ofi provider:    $have_fabric (needs tcp, and libfabric 1.17 or later)
  tools:           $have_json_c (need json-c 0.13 or later)
  C tests:         $have_cmocka (need cmocka 1.1 or later)
])
