#include "reference/core/shared_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "reference/core/error.hpp"

namespace reference {
namespace {

constexpr int kNoFile = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

HostRange own_host_range(void* start, size_t size) {
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return {static_cast<std::byte*>(start), [size](std::byte* range) { munmap(range, size); }};
}

struct stat file_status(int file) {
  struct stat status {};
  require(fstat(file, &status) == 0 && S_ISREG(status.st_mode));
  return status;
}

}  // namespace

HostRange reserve_host_range(size_t size, size_t alignment, uint64_t hint) {
  const size_t padded = size + alignment;
  require(padded > size, CUDA_ERROR_OUT_OF_MEMORY);
  void* const wanted = reinterpret_cast<void*>(hint);  // NOLINT(performance-no-int-to-ptr)
  HostRange all = own_host_range(mmap(wanted, padded, PROT_NONE, kNoFile, -1, 0), padded);
  return {all, all.get() + -reinterpret_cast<uintptr_t>(all.get()) % alignment};
}

void clear_host_range(std::byte* start, size_t size, int protection) {
  require(mmap(start, size, protection, kNoFile | MAP_FIXED, -1, 0) != MAP_FAILED,
          CUDA_ERROR_OUT_OF_MEMORY);
}

Descriptor own_descriptor(int file, CUresult otherwise) {
  require(file >= 0, otherwise);
  return {new int(file), [](const int* owned) { close(*std::unique_ptr<const int>(owned)); }};
}

SharedPages::SharedPages(size_t size)
    : file_(own_descriptor(memfd_create("cuconform-reference", MFD_CLOEXEC),
                           CUDA_ERROR_OUT_OF_MEMORY)) {
  require(ftruncate(*file_, static_cast<off_t>(size)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
}

SharedPages::SharedPages(const Name& name) {
  const std::string path =
      "/proc/" + std::to_string(name.process) + "/fd/" + std::to_string(name.file);
  // The number may be another file's by now.
  struct stat status {};
  require(stat(path.c_str(), &status) == 0 && status.st_ino == name.inode);
  file_ = own_descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
  require(file_status(*file_).st_ino == name.inode);
}

SharedPages SharedPages::duplicate(int file) {
  SharedPages pages;
  pages.file_ = own_descriptor(fcntl(file, F_DUPFD_CLOEXEC, 0));
  return pages;
}

SharedPages::Name SharedPages::name() const {
  return {getpid(), *file_, file_status(*file_).st_ino};
}

size_t SharedPages::size() const { return file_status(*file_).st_size; }

int SharedPages::new_descriptor() const {
  const int copy = fcntl(*file_, F_DUPFD_CLOEXEC, 0);
  require(copy >= 0);
  return copy;
}

HostRange SharedPages::map() const {
  const size_t all = size();
  return own_host_range(mmap(nullptr, all, PROT_READ | PROT_WRITE, MAP_SHARED, *file_, 0), all);
}

void SharedPages::map_at(std::byte* start, size_t size) const {
  require(
      mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, *file_, 0) != MAP_FAILED,
      CUDA_ERROR_OUT_OF_MEMORY);
}

void SharedPages::append(const void* bytes, size_t count) const {
  require(std::cmp_equal(pwrite(*file_, bytes, count, static_cast<off_t>(size())), count),
          CUDA_ERROR_OUT_OF_MEMORY);
}

void SharedPages::read_end(void* bytes, size_t count) const {
  require(std::cmp_equal(pread(*file_, bytes, count, static_cast<off_t>(size() - count)), count));
}

}  // namespace reference
