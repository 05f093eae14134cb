// User objects. The caller, graphs and launches share one, and the last to let go destroys it.
#include <climits>

#include "reference/core/entry.hpp"
#include "reference/core/nodes.hpp"

namespace reference {
namespace {

// The handle stays good after the caller's own references have gone.
struct CallersShare : KnownBy<CUuserObject> {
  std::weak_ptr<UserObject> object;
  std::shared_ptr<UserObject> held;
  uint64_t count = 0;
};

std::shared_ptr<CallersShare> share_of(CUuserObject handle, unsigned count) {
  require(count > 0 && count <= INT_MAX);
  return handles<CallersShare>().at(handle, CUDA_ERROR_INVALID_VALUE);
}

}  // namespace

struct UserObject {
  UserObject(CUhostFn function, void* pointer) : destroy(function), data(pointer) {}
  UserObject(const UserObject&) = delete;
  UserObject& operator=(const UserObject&) = delete;
  // Under the driver's lock, which is sound since the function may not call the driver.
  ~UserObject() {
    handles<CallersShare>().remove_if(
        [](const CallersShare& each) { return each.object.expired(); });
    destroy(data);
  }

  CUhostFn destroy;
  void* data;
};

void entry::UserObjectCreate(CUuserObject* result, void* data, CUhostFn destroy, unsigned count,
                             unsigned flags) {
  require(result != nullptr && destroy != nullptr && count > 0 && count <= INT_MAX &&
          flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  const auto object = std::make_shared<UserObject>(destroy, data);
  *result = handles<CallersShare>().add(
      std::make_shared<CallersShare>(CallersShare{{}, object, object, count}));
}

void entry::UserObjectRetain(CUuserObject handle, unsigned count) {
  const auto share = share_of(handle, count);
  share->held = share->object.lock();
  share->count += count;
}

void entry::UserObjectRelease(CUuserObject handle, unsigned count) {
  const auto share = share_of(handle, count);
  require(count <= share->count);
  share->count -= count;
  if (share->count == 0) share->held = nullptr;
}

void entry::GraphRetainUserObject(CUgraph graph, CUuserObject handle, unsigned count,
                                  unsigned flags) {
  auto& references = graph_at(graph)->references;
  const auto object = share_of(handle, count)->object.lock();
  require(flags <= CU_GRAPH_USER_OBJECT_MOVE);
  if (flags == CU_GRAPH_USER_OBJECT_MOVE) UserObjectRelease(handle, count);
  references[object] += count;
}

void entry::GraphReleaseUserObject(CUgraph graph, CUuserObject handle, unsigned count) {
  auto& references = graph_at(graph)->references;
  const auto found = references.find(share_of(handle, count)->object.lock());
  require(found != references.end() && count <= found->second);
  found->second -= count;
  if (found->second == 0) references.erase(found);
}

}  // namespace reference
