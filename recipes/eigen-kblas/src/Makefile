# Runs in the work folder, with relative paths only: the folder's own path may hold spaces.
# The recipe gives BLAS, the library's name. BASELINE_FLAGS is the user's text: it comes in the
# environment and is left to the shell to split, so that neither make nor the shell reads it as code.

INCLUDES := -Itensorflow/tensorflow/include -Iblas/include
COMMON := -std=c++17 -DNDEBUG -fPIC -pthread
# An RPATH, unlike a RUNPATH, wins over LD_LIBRARY_PATH, where a KML install puts its other variants.
LINK := $(LDFLAGS) -pthread -Wl,--disable-new-dtags -Lblas/lib -Wl,-rpath-link,blas/lib:build/emulator
TEST_LINK := $(LINK) -Wl,-rpath,'$$ORIGIN/../lib:$$ORIGIN/emulator' -Lbuild/lib -leigen_kblas

SWAPPED_FLAGS = $(CXXFLAGS) $(CPPFLAGS)
STOCK_FLAGS = $(CXXFLAGS) $$BASELINE_FLAGS
FLAGS = $(SWAPPED_FLAGS)
LIBRARY := build/lib/libeigen_kblas.so

all: $(LIBRARY) build/tests/check-library build/tests/check-headers build/tests/speed

build/obj/check_headers.o: FLAGS += -O1
build/obj/stock.o: FLAGS = $(STOCK_FLAGS)
build/obj/speed.o: FLAGS += -DSWAPPED_FLAGS="$(SWAPPED_FLAGS), lib$(BLAS)" -DSTOCK_FLAGS="$(STOCK_FLAGS)"

build/obj/%.o: src/%.cc src/Makefile
	@mkdir -p $(@D)
	$(CXX) $(COMMON) $(FLAGS) $(INCLUDES) -MMD -MP -c $< -o $@

$(LIBRARY): build/obj/contract_float.o build/obj/contract_int8.o build/obj/kernel_switch.o src/exports.map \
            $(wildcard blas/lib/*.so*)
	@mkdir -p $(@D)
	$(CXX) -shared $(filter %.o,$^) -o $@ -Wl,-soname,$(@F) -Wl,--version-script,src/exports.map -Wl,-z,defs \
	  $(LINK) -Wl,-rpath,'$$ORIGIN' -Wl,--no-as-needed -l$(BLAS)

build/tests/check-library: build/obj/check_library.o
build/tests/check-headers: build/obj/check_headers.o
build/tests/speed: build/obj/speed.o build/obj/stock.o
build/tests/check-library build/tests/check-headers build/tests/speed: $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(filter %.o,$^) -o $@ $(TEST_LINK) -l$(BLAS)

.PHONY: all
.DELETE_ON_ERROR:
-include $(wildcard build/obj/*.d)
