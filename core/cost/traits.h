// What a program does, as far as the rules care, read off its ops alone.
#pragma once

#include <map>

#include "cost/graph.h"
#include "device/program.h"

namespace tpuready::cost {

struct Traits {
  std::int64_t instructions = 0, products = 0;
  Hash family = 0;  // Equal for programs of the same kinds of op, whatever their sizes.
  bool communicates = false;
  bool reduces_arrays = false;  // Across cores. A loss is no array.
  bool splits_work = false;     // It asks for its core's number, or moves parts between cores.

  // How many arrays of each size come from an all-reduce over all cores, and reach no product.
  // Gradients do that, and the activations of a sharded model do not.
  std::map<std::int64_t, std::int64_t> averaged;

  // The most products that read one array, and one of them.
  std::int64_t most_reuse = 0, reuse_frame = 0;

  // A model's pass, and not one op of it that was run by itself.
  bool is_step() const { return products >= 2; }
};

Traits traits_of(const device::Program& program, const Graph& graph, std::int64_t cores);

}  // namespace tpuready::cost
