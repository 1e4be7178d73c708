#include "plugin/api.h"

#include <array>
#include <cstring>

namespace tpuready::plugin {
namespace {

constexpr std::size_t kFirstSlot = offsetof(PJRT_Api, PJRT_Error_Destroy);
constexpr std::size_t kSlots = (PJRT_Api_STRUCT_SIZE - kFirstSlot) / sizeof(void*);

// For when there is no memory to make another. It is never destroyed.
PJRT_Error last_resort{PJRT_Error_Code_RESOURCE_EXHAUSTED, "out of memory"};

PJRT_Error* make_error(PJRT_Error_Code code, std::string_view message) noexcept {
  try {
    return new PJRT_Error{code, std::string(message)};
  } catch (const std::bad_alloc&) {
    return &last_resort;
  }
}

PJRT_Error* error_for(const Completion::Outcome& outcome) {
  return outcome ? make_error(PJRT_Error_Code_FAILED_PRECONDITION, *outcome) : nullptr;
}

PJRT_Error* own_error(Fault fault, std::string_view message, bool ends_rehearsal = true) noexcept {
  const auto code = ends_rehearsal ? PJRT_Error_Code_INTERNAL : PJRT_Error_Code_UNIMPLEMENTED;
  try {
    Connection::current().post_now(wire::Failure{fault, ends_rehearsal, std::string(message)});
    return make_error(code, fmt::format("{}: {}", wire::kOwnErrorMark, message));
  } catch (const std::exception&) {
    return make_error(code, message);
  }
}

PJRT_Error* unimplemented(std::size_t slot) {
  return own_error(Fault::kUnsupported, fmt::format("PJRT call {} is not implemented", slot),
                   false);
}

template <std::size_t... kSlot>
void bind_stubs(PJRT_Api& api, std::index_sequence<kSlot...> /*all*/) {
  const std::array<PJRT_Error* (*)(void*), kSlots> stubs = {
      [](void*) { return unimplemented(kSlot); }...};
  std::memcpy(reinterpret_cast<char*>(&api) + kFirstSlot, stubs.data(), sizeof stubs);
}

PJRT_Api make_api() {
  PJRT_Api api{};
  api.struct_size = PJRT_Api_STRUCT_SIZE;
  api.extension_start = extensions();
  api.pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR};
  bind_stubs(api, std::make_index_sequence<kSlots>());
  bind_events(api);
  bind_client(api);
  bind_buffers(api);
  bind_executables(api);
  return api;
}

}  // namespace

PJRT_Error* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return error.fault() == Fault::kMisuse
               ? make_error(PJRT_Error_Code_INVALID_ARGUMENT, error.what())
               : own_error(error.fault(), error.what());
  } catch (const std::bad_alloc&) {
    return own_error(Fault::kMachine, "out of memory");
  } catch (const std::exception& error) {
    return own_error(Fault::kInternal, error.what());
  } catch (...) {
    return own_error(Fault::kInternal, "an unknown exception");
  }
}

void bind_events(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) {
    if (args->error != &last_resort) delete args->error;
  };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    expose(args->error->message, args->message, args->message_size);
  };
  bind(api.PJRT_Error_GetCode, [](auto& args) { args.code = args.error->code; });

  bind(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  bind(api.PJRT_Event_IsReady,
       [](auto& args) { args.is_ready = args.event->completion->is_finished(); });
  const auto wait = [](auto* args) { return error_for(args->event->completion->wait()); };
  api.PJRT_Event_Error = wait;
  api.PJRT_Event_Await = wait;
  bind(api.PJRT_Event_OnReady, [](auto& args) {
    // The callback may destroy the event.
    const CompletionPtr completion = args.event->completion;
    completion->then([callback = args.callback, user = args.user_arg](const auto& outcome) {
      callback(error_for(outcome), user);
    });
  });
}

}  // namespace tpuready::plugin

extern "C" __attribute__((visibility("default"))) const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = tpuready::plugin::make_api();
  return &api;
}
