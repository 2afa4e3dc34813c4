# The CPython extension.
skiff_cythonize(binding pyx/binding/_core.pyx skiff._core)
Python_add_library(_core MODULE WITH_SOABI ${binding})
skiff_compile_options(_core)
target_compile_definitions(_core PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                           NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
target_link_libraries(_core PRIVATE skiff Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _core LIBRARY DESTINATION skiff)
# Optimising this one large file fully would add much to the tests' build, and little to their speed.
target_compile_options(_core PRIVATE $<$<BOOL:${SKIFF_DEBUG}>:-O1>)
