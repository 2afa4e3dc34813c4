/* Programs, kernels and their arguments. It writes headers in the current folder. */
#include "harness.h"

#include <sys/stat.h>

static const char ANSWER[] = "kernel void answer(global int *x) { x[0] = ANSWER; }";

static void answers(cl_kernel kernel, int expected) {
    EACH(d, 2) {
        cl_mem buffer = ramp_buffer(0, 1);
        SET(kernel, 0, buffer);
        OK(clEnqueueTask(queues[d], kernel, NO_EVENTS));
        HOLDS(queues[d], buffer, expected);
    }
    OK(clReleaseKernel(kernel));
}

static void save(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

CASE(binaries_load_again) {
    cl_program program = source(ANSWER);
    OK(clBuildProgram(program, 0, NULL, "-D ANSWER=42", NULL, NULL));
    size_t sizes[2];
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL));
    const unsigned char *binaries[2] = {malloc(sizes[0]), malloc(sizes[1])};
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL));
    cl_int statuses[2] = {1, 1};
    cl_program loaded = MAKE(clCreateProgramWithBinary, context, 2, devices, sizes, binaries, statuses);
    CHECK(statuses[0] == 0 && statuses[1] == 0);
    OK(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel;
    OK(clCreateKernelsInProgram(loaded, 1, &kernel, NULL));
    GIVES(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL), CL_INVALID_OPERATION);
    answers(kernel, 42);
}

CASE(a_failed_build_has_a_log_and_can_be_repeated) {
    cl_program program = source(ANSWER);
    GIVES(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), CL_BUILD_PROGRAM_FAILURE);
    CHECK(strstr(TEXT(clGetProgramBuildInfo, program, devices[1], CL_PROGRAM_BUILD_LOG), "ANSWER"));
    REFUSES(CL_INVALID_PROGRAM_EXECUTABLE, clCreateKernel, program, "answer");
    OK(clBuildProgram(program, 1, devices, "-D ANSWER=42", NULL, NULL));
    CHECK(!strcmp(TEXT(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_OPTIONS),
                  "-D ANSWER=42"));
    REFUSES(CL_INVALID_KERNEL_NAME, clCreateKernel, program, "question");
    cl_kernel kernel = MAKE(clCreateKernel, program, "answer");
    SET(kernel, 0, ramp_buffer(0, 1));
    GIVES(clEnqueueTask(queues[1], kernel, NO_EVENTS), CL_INVALID_PROGRAM_EXECUTABLE);
    OK(clEnqueueTask(queues[0], kernel, NO_EVENTS));
}

CASE(headers_come_from_this_side) {
    CHECK(mkdir("my headers", 0700) == 0 && mkdir("my headers/deep", 0700) == 0);
    save("my headers/outer.h", "\xef\xbb\xbf#pragma once\r\n#include \"deep/inner.h\"\r\n"
                               "constant int outer = 100;\r\n");
    save("my headers/deep/inner.h", "#include \"../outer.h\"\n#define INNER 20");
    save("my headers/chosen.h", "#define CHOSEN 3\n");
    save("broken.h", "\n\nnonsense here;\n");
    answers(kernel_from("#include <outer.h>\n #  include \"outer.h\"\n#include NAME\n"
                        "#if 0\n#include \"missing.h\"\n#endif\n"
                        "kernel void sum(global int *x) { x[0] = outer + INNER + CHOSEN; }",
                        "-I \"my headers\" -DNAME=<chosen.h>", "sum"), 123);
    answers(kernel_from("#define QUOTED(name) #name\n#include QUOTED(chosen.h)\n"
                        "kernel void three(global int *x) { x[0] = CHOSEN; }",
                        "-I \"my headers\"", "three"), 3);
    cl_program broken = source("#include \"broken.h\"\n");
    GIVES(clBuildProgram(broken, 1, devices, "-I.", NULL, NULL), CL_BUILD_PROGRAM_FAILURE);
    const char *log = TEXT(clGetProgramBuildInfo, broken, devices[0], CL_PROGRAM_BUILD_LOG);
    bool heeds_line = INFO(cl_uint, clGetDeviceInfo, devices[0], CL_DEVICE_VENDOR_ID) != 0x10de;
    CHECK(strstr(log, heeds_line ? "broken.h:3" : "nonsense")); /* NVIDIA's does not */
}

CASE(compiled_parts_are_linked) {
    cl_program header = source("int twice(int x);");
    cl_program parts[] = {source("#include \"lib/twice.h\"\n"
                                 "kernel void use(global int *x) { x[0] = twice(21); }"),
                          source("int twice(int x) { return 2 * x; } int mark() { return MARK; }")};
    OK(clCompileProgram(parts[0], 0, NULL, NULL, 1, &header, (const char *[]){"lib/twice.h"}, NULL, NULL));
    EACH(d, 2) { /* PoCL fails if two processes that share its cache link the same code at once. */
        char options[32];
        sprintf(options, "-DMARK=%d", 2 * getpid() + (int)d);
        OK(clCompileProgram(parts[1], 1, &devices[d], options, 0, NULL, NULL, NULL, NULL));
    }
    CHECK(INFO(cl_uint, clGetProgramBuildInfo, parts[0], devices[1], CL_PROGRAM_BINARY_TYPE)
          == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
    parts[1] = MAKE(clLinkProgram, context, 0, NULL, "-create-library", 1, &parts[1], NULL, NULL);
    cl_program linked = MAKE(clLinkProgram, context, 0, NULL, NULL, 2, parts, NULL, NULL);
    answers(MAKE(clCreateKernel, linked, "use"), 42);
}

CASE(every_kind_of_argument_arrives) {
    cl_kernel kernel = kernel_from(
        "typedef struct { int a; long b; } Pair;"
        "kernel void gather(global int *out, char c, float4 v, Pair p, local int *shared,"
        "                constant int *table, global int *nothing) {"
        "    shared[get_local_id(0)] = get_global_id(0);"
        "    barrier(CLK_LOCAL_MEM_FENCE);"
        "    out[get_global_id(0)] = shared[3 - get_local_id(0)] + c + (int)v.w + p.a + p.b"
        "                            + table[5] + (nothing == 0); }", "-cl-kernel-arg-info", "gather");
    cl_mem out = ramp_buffer(0, 12);
    SET(kernel, 0, out), SET(kernel, 1, (char)10), SET(kernel, 2, ((cl_float4){{0, 0, 0, 100}}));
    SET(kernel, 3, ((struct { cl_int a; cl_long b; }){1000, 10000}));
    SET(kernel, 5, ramp_buffer(CL_MEM_READ_ONLY, 8)), SET(kernel, 6, (cl_mem)NULL);
    GIVES(launch(queues[0], kernel, 4, NO_EVENTS), CL_INVALID_KERNEL_ARGS);
    OK(clSetKernelArg(kernel, 4, 16, NULL));
    GIVES(clSetKernelArg(kernel, 1, 4, &(int){0}), CL_INVALID_ARG_SIZE);
    GIVES(clSetKernelArg(kernel, 0, 8, &(long){12345}), CL_INVALID_MEM_OBJECT);
    GIVES(clSetKernelArg(kernel, 7, 4, &(int){0}), CL_INVALID_ARG_INDEX);
    GIVES(clEnqueueNDRangeKernel(queues[0], kernel, 1, NULL, SIZES(9), SIZES(4), NO_EVENTS),
          CL_INVALID_WORK_GROUP_SIZE);
    OK(clEnqueueNDRangeKernel(queues[0], kernel, 1, SIZES(4), SIZES(8), SIZES(4), NO_EVENTS));
    SET(kernel, 1, (char)0); /* too late for that launch */
    HOLDS(queues[0], out, i < 4 ? i : (i ^ 3) + 11116);
    CHECK(strcmp(TEXT(clGetKernelArgInfo, kernel, 5, CL_KERNEL_ARG_NAME), "table") == 0);
    CHECK(INFO(cl_ulong, clGetKernelWorkGroupInfo, kernel, devices[0], CL_KERNEL_LOCAL_MEM_SIZE) >= 16);
}
