# Runs in the work folder, with relative paths only: the folder's own path may hold spaces.
# The recipe gives BLAS, the library's name.

TENSORFLOW := tensorflow/tensorflow
# What tf.sysconfig.get_compile_flags() and get_link_flags() say, without having to install TensorFlow.
TF_FLAGS := -std=c++17 -I$(TENSORFLOW)/include -D_GLIBCXX_USE_CXX11_ABI=1 -DEIGEN_MAX_ALIGN_BYTES=64
TF_LINK := -L$(TENSORFLOW) -l:libtensorflow_framework.so.2

vpath %.cc src switch

# -z defs: a missing symbol would otherwise show only when TensorFlow loads the op.
# An RPATH, unlike a RUNPATH, wins over LD_LIBRARY_PATH, where a KML install puts its other variants.
build/matmul_op.so: build/matmul_op.o build/kernel_switch.o src/exports.map $(wildcard blas/lib/*.so*)
	$(CXX) -shared $(filter %.o,$^) -o $@ $(LDFLAGS) -pthread -Wl,-z,defs -Wl,--version-script,src/exports.map \
	  -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib' $(TF_LINK) -Wl,--no-as-needed -Lblas/lib -l$(BLAS)

build/%.o: %.cc src/Makefile
	@mkdir -p $(@D)
	$(CXX) $(TF_FLAGS) -DNDEBUG -fPIC -pthread $(CXXFLAGS) $(CPPFLAGS) -Iblas/include -MMD -MP -c $< -o $@

.DELETE_ON_ERROR:
-include $(wildcard build/*.d)
