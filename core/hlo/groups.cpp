#include "hlo/groups.h"

#include <algorithm>
#include <numeric>

namespace tpuready::hlo {
namespace {

Dims count_up(std::size_t size) {
  Dims values(size);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::int64_t device_count(const Dims& dims) {
  std::int64_t count = 1;
  for (const std::int64_t dim : dims) {
    require(dim >= 1 && dim <= kMaxDevices / count, "a group has no or more than 1024 devices");
    count *= dim;
  }
  return count;
}

// Numbers the cells of `dims` in order, and lists them as the transposed array holds them.
Dims transposed_iota(const Dims& dims, const Dims& order) {
  device_count(dims);
  const Dims axes = count_up(dims.size());
  require(dims.size() <= 64 &&
              std::is_permutation(axes.begin(), axes.end(), order.begin(), order.end()),
          "replica groups have a bad permutation");
  const Dims strides = row_major(dims, 1).strides;
  Dims box, index(dims.size()), ids;
  for (const std::int64_t axis : order) box.push_back(dims[axis]);
  do {
    std::int64_t id = 0;
    for (std::size_t i = 0; i < index.size(); ++i) id += index[i] * strides[order[i]];
    ids.push_back(id);
  } while (next_index(index, box));
  return ids;
}

std::vector<Dims> split(const Dims& ids, std::int64_t group_size) {
  require(group_size > 0 && std::ssize(ids) % group_size == 0, "replica groups are uneven");
  std::vector<Dims> groups;
  for (auto at = ids.begin(); at != ids.end(); at += group_size) {
    groups.emplace_back(at, at + group_size);
  }
  return groups;
}

// A mesh axis, or the factor `size` of it that follows the factor `before`.
struct AxisPart {
  std::int64_t axis = 0, before = 1, size = 0;
};

AxisPart read_axis_part(Proto proto) {
  AxisPart part;
  while (proto.next()) {
    if (proto.field() == 1) part.axis = proto.integer();
    if (proto.field() == 2) read_fields(proto.message(), part.before, part.size);
  }
  return part;
}

void read_mesh(Proto proto, Dims& sizes, Dims& devices) {
  while (proto.next()) {
    if (proto.field() == 2) proto.append_to(devices);
    if (proto.field() == 3) {
      Dims dims, order;
      read_fields(proto.message(), dims, order);
      devices = transposed_iota(dims, order);
    }
    if (proto.field() != 1) continue;
    sizes.push_back(0);
    for (Proto axis = proto.message(); axis.next();) {
      if (axis.field() == 2) sizes.back() = axis.integer();
    }
  }
}

}  // namespace

std::vector<Dims> read_listed_groups(Proto proto) {
  std::vector<Dims> groups;
  while (proto.next()) {
    if (proto.field() == 1) read_fields(proto.message(), groups.emplace_back());
    // Up to 2025, the iota form stood inside the list.
    if (proto.field() == 2) groups = read_iota_groups(proto.message());
  }
  return groups;
}

std::vector<Dims> read_iota_groups(Proto proto) {
  std::int64_t group_count = 0, group_size = 0;
  Dims dims, order;
  read_fields(proto, group_count, group_size, dims, order);
  return split(transposed_iota(dims, order), group_size);
}

std::vector<Dims> read_mesh_groups(Proto proto) {
  Dims sizes, devices;
  std::vector<AxisPart> parts;
  while (proto.next()) {
    if (proto.field() == 1) read_mesh(proto.message(), sizes, devices);
    if (proto.field() == 2) parts.push_back(read_axis_part(proto.message()));
  }
  const std::int64_t count = device_count(sizes);
  require(sizes.size() <= 64 && parts.size() <= 64, "a mesh has more than 64 axes");
  for (AxisPart& part : parts) {
    require(part.axis >= 0 && part.axis < std::ssize(sizes), "a group names no axis of its mesh");
    if (part.size == 0) part.size = sizes[part.axis];
    device_count({part.before, part.size});
  }

  // Cut each axis where its parts begin and end, then move the parts to the minor end.
  Dims dims, order, grouped(parts.size(), -1);
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    std::vector<std::size_t> here;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].axis == axis) here.push_back(i);
    }
    std::sort(here.begin(), here.end(),
              [&](auto a, auto b) { return parts[a].before < parts[b].before; });
    std::int64_t covered = 1;
    const auto leave_out = [&](std::int64_t until) {
      require(until % covered == 0, "the parts of a mesh axis overlap");
      order.push_back(std::ssize(dims));
      dims.push_back(until / covered);
    };
    for (const std::size_t i : here) {
      leave_out(parts[i].before);
      grouped[i] = std::ssize(dims);
      dims.push_back(parts[i].size);
      covered = parts[i].before * parts[i].size;
    }
    leave_out(sizes[axis]);
  }
  order.insert(order.end(), grouped.begin(), grouped.end());

  Dims ids = transposed_iota(dims, order);
  if (!devices.empty()) {
    require(std::ssize(devices) == count, "a mesh lists the wrong number of devices");
    for (std::int64_t& id : ids) id = devices[id];
  }
  std::int64_t group_size = 1;
  for (const AxisPart& part : parts) group_size *= part.size;
  return split(ids, group_size);
}

}  // namespace tpuready::hlo
