AC_INIT([qverify], [0.2.0])
AC_CONFIG_SRCDIR([include/qverify.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects serial-tests tar-ustar -Wall])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
: "${CXXFLAGS=-O2 -g}"
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static pic-only])

PKG_CHECK_MODULES([DEPS], [jansson zlib nettle libpng libprotobuf-c libzip gmp])
PKG_CHECK_MODULES([CBC], [cbc])
CBC_CFLAGS=$(echo " $CBC_CFLAGS" | sed 's/ -I/ -isystem /g')

# Programs take CBC from its archives where there are any, so that they start without loading it
# and its BLAS; see src/mip/dense_lu.c.
CBC_PROGRAM_LIBS="$CBC_LIBS"
AS_IF([test -f "$($PKG_CONFIG --variable=libdir cbc)/libCbc.a"],
    [CBC_PROGRAM_LIBS="-Wl,--undefined=dgetrf_ -l:libCbc.a -l:libCgl.a -l:libOsiClp.a -l:libClp.a"
     CBC_PROGRAM_LIBS="$CBC_PROGRAM_LIBS -l:libOsi.a -l:libCoinUtils.a -lbz2 -lz"])
CBC_PROGRAM_LIBS="$CBC_PROGRAM_LIBS -lstdc++ -lm"
AC_SUBST([CBC_PROGRAM_LIBS])

AC_CHECK_LIB([cadical], [ccadical_init], [AC_SUBST([CADICAL_LIBS], ["-lcadical -lstdc++"])],
    [AC_MSG_ERROR([CaDiCaL is missing (Debian: libcadical-dev)])], [-lstdc++ -lm])
PKG_CHECK_MODULES([CRITERION], [criterion], [],
    [AC_MSG_WARN([Criterion is missing, so "make check" will not build])])

AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])
AC_ARG_VAR([ONNX_PROTO_DIR], [the folder that holds onnx.proto])
: "${ONNX_PROTO_DIR:=/usr/include/onnx}"
AS_IF([test ! -r "$ONNX_PROTO_DIR/onnx.proto"],
    [AC_MSG_ERROR([onnx.proto is missing (Debian: libonnx-dev); ONNX_PROTO_DIR names its folder])])

AM_CONDITIONAL([X86_64], [test "x$host_cpu" = xx86_64])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wformat=2 -Wvla"
AS_IF([test "x$enable_werror" = xyes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile qverify.pc:include/qverify.pc.in])
AC_OUTPUT
