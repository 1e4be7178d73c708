// Any bytes must give a program or an Error: no crash, no other exception, no undefined behaviour.
#include "base/error.h"
#include "device/program.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    const tpuready::device::Program program({reinterpret_cast<const char*>(data), size});
    program.donated_arguments();
  } catch (const tpuready::Error&) {
    return 0;
  }
  return 0;
}
