ACLOCAL_AMFLAGS = -I m4

# Results that must match a runtime bit for bit cannot survive fused multiply-adds.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src $(DEPS_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -ffp-contract=off -fno-math-errno -fno-trapping-math \
	-fno-semantic-interposition -fopenmp-simd $(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes
AM_CXXFLAGS = -std=gnu++14 $(CBC_CFLAGS) $(WARNINGS)

bin_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

# Everything but the command line. The program and the tests link it whole; the installed
# library exports the public names alone.
noinst_LTLIBRARIES = libcore.la
libcore_la_SOURCES =
nodist_libcore_la_SOURCES =
libcore_la_LIBADD = $(DEPS_LIBS) -lm

# Kernels on base/simd.h, compiled once per instruction set.
kernel_sources =
KERNEL_CFLAGS = $(AM_CFLAGS) -ffp-contract=fast
noinst_LTLIBRARIES += libportable.la
libcore_la_LIBADD += libportable.la
libportable_la_SOURCES = $(kernel_sources)
libportable_la_CFLAGS = $(KERNEL_CFLAGS)
if X86_64
noinst_LTLIBRARIES += libavx2.la libavx512.la
libcore_la_LIBADD += libavx2.la libavx512.la
libavx2_la_SOURCES = $(kernel_sources)
libavx2_la_CFLAGS = $(KERNEL_CFLAGS) -DQV_KERNELS_AVX2 -mavx2 -mfma
libavx512_la_SOURCES = $(kernel_sources)
libavx512_la_CFLAGS = $(KERNEL_CFLAGS) -DQV_KERNELS_AVX512 -mfma -mavx512vl -mavx512dq -mavx512bw
endif

include_HEADERS = include/qverify.h
lib_LTLIBRARIES = libqverify.la
libqverify_la_SOURCES =
nodist_EXTRA_libqverify_la_SOURCES = link_as_cxx.cpp
libqverify_la_LIBADD = libcore.la $(CBC_LIBS)
libqverify_la_LDFLAGS = -version-info 1:0:1 -Wl,--version-script=$(srcdir)/include/qverify.map
EXTRA_libqverify_la_DEPENDENCIES = include/qverify.map
EXTRA_DIST += include/qverify.map

check_PROGRAMS = tests/unit
TESTS = tests/unit
tests_unit_SOURCES =
tests_unit_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tests $(CRITERION_CFLAGS) \
	-DSOURCE_DIR='"$(abs_srcdir)"' -DBUILD_DIR='"$(abs_builddir)"'
tests_unit_CFLAGS = $(AM_CFLAGS) -Wno-missing-prototypes
tests_unit_LDADD = libdifferential.la libcore.la $(CBC_PROGRAM_LIBS) $(CRITERION_LIBS)

include src/base/files.am
include src/ir/files.am
include src/read/files.am
include src/read/onnx/files.am
include src/run/files.am
include src/cut/files.am
include src/proof/files.am
include src/check/files.am
include src/slice/files.am
include src/attack/files.am
include src/bound/files.am
include src/zonotope/files.am
include src/equilibrium/files.am
include src/mip/files.am
include src/sat/files.am
include src/bisect/files.am
include src/branch/files.am
include src/refine/files.am
include src/optimize/files.am
include src/compare/files.am
include src/verify/files.am
include src/audit/files.am
include src/api/files.am
include src/cli/files.am
include docs/files.am
include tests/files.am
include tests/differential/files.am
