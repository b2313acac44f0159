# The one module that links CUDA: the cuda-ipc transport, the Gpu that other transports use, and
# the GPU kernels. The runtime is static and loads the driver on use, so it starts without one.
psbench_optional_module(cuda-ipc "a CUDA toolkit, 12.5 or later")
option(PSBENCH_CUDA "Build the CUDA module if there is a toolkit" ON)

if(PSBENCH_CUDA)
  find_package(CUDAToolkit 12.5 QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  return()
endif()

# Everything but the kernel launches, so that the tests can link it to a double of the runtime.
add_library(psbench_cuda_transport OBJECT
  transport/cuda_ipc/cuda_gpu.cpp transport/cuda_ipc/cuda_ipc_transport.cpp)
target_link_libraries(psbench_cuda_transport PRIVATE psbench_transport fmt::fmt CUDA::toolkit)
add_library(psbench_cuda_kernels OBJECT kernels/cuda/gpu_kernels.cpp)
target_link_libraries(psbench_cuda_kernels PRIVATE psbench_kernels CUDA::toolkit)

# Sanitized and lint builds use the double alone.
if(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  set(PSBENCH_CUDA_ARCHITECTURES "" CACHE STRING
    "GPUs to compile for, the last also as PTX; by default every generation that the toolkit has")
  set(nvcc_flags -std=c++20 -O3 --expt-relaxed-constexpr -Xcompiler=-fPIC
      -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_BINARY_DIR}/include/kernels
      -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
      $<$<BOOL:${PSBENCH_WERROR}>:-Werror=all-warnings> $<$<BOOL:${PSBENCH_WERROR}>:-Xptxas=-Werror>)
  foreach(architecture ${PSBENCH_CUDA_ARCHITECTURES})
    list(APPEND nvcc_flags -gencode=arch=compute_${architecture},code=sm_${architecture})
    set(newest ${architecture})
  endforeach()
  if(PSBENCH_CUDA_ARCHITECTURES)
    list(APPEND nvcc_flags -gencode=arch=compute_${newest},code=compute_${newest})
  else()
    list(APPEND nvcc_flags -arch=all-major -Wno-deprecated-gpu-targets)
  endif()

  # CMake 3.22 cannot ask nvcc for C++20, so it is called directly. The PTX is kept for the tests.
  set(launch ${PROJECT_BINARY_DIR}/cuda/launch.o)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)
  add_custom_command(OUTPUT ${launch}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${nvcc_flags} --keep -MD -MF ${launch}.d
            -c ${PROJECT_SOURCE_DIR}/kernels/cuda/launch.cu -o ${launch}
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/cuda
    DEPENDS kernels/cuda/launch.cu DEPFILE ${launch}.d COMMAND_EXPAND_LISTS)

  psbench_module(cuda-ipc modules ${launch})
  target_link_libraries(psbench-cuda-ipc PRIVATE
    psbench_cuda_transport psbench_cuda_kernels CUDA::cudart_static)
endif()
