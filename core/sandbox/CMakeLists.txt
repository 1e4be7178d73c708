add_library(sandbox_overlay STATIC
  overlay/listing.cpp
  overlay/lookup.cpp
  overlay/names.cpp
  overlay/route.cpp
  overlay/scratch.cpp
  overlay/upper.cpp)
target_include_directories(sandbox_overlay PUBLIC .)

add_library(sandbox_preload OBJECT
  preload/attach.cpp
  preload/attributes.cpp
  preload/directories.cpp
  preload/locations.cpp
  preload/names.cpp
  preload/open.cpp
  preload/programs.cpp
  preload/shared_memory.cpp
  preload/sockets.cpp
  preload/status.cpp)
target_link_libraries(sandbox_preload PUBLIC sandbox_overlay)
# dlopen's replacement needs its tail call in every build type.
target_compile_options(sandbox_preload PRIVATE -O2 -U_FORTIFY_SOURCE)

add_executable(tpuready-keeper
  keeper/command.cpp
  keeper/landlock.cpp
  keeper/main.cpp
  keeper/raw_calls.cpp)
target_link_libraries(tpuready-keeper PRIVATE sandbox_overlay)

# A sanitised library cannot be preloaded into other programs, so the test build only compiles it.
if(NOT TPUREADY_TESTS)
  add_library(tpuready_overlay SHARED)
  target_link_libraries(tpuready_overlay PRIVATE sandbox_preload ${CMAKE_DL_LIBS})
  target_link_options(tpuready_overlay PRIVATE
    -static-libstdc++ -static-libgcc
    LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed LINKER:-z,now LINKER:-z,defs
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
  target_link_options(tpuready-keeper PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
  install(TARGETS tpuready_overlay tpuready-keeper DESTINATION tpuready/lib)
endif()
