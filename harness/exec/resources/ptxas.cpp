#include "exec/resources/ptxas.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <cerrno>
#include <system_error>

#include "exec/resources/temporary_file.hpp"
#include "support/files.hpp"

namespace cuconform::exec {
namespace {

constexpr const char* ptxas_variable = "CUCONFORM_PTXAS";
constexpr std::size_t most_cubin_bytes = std::size_t{1} << 30;

// Returns its status, as waitpid gives it.
int run_tool(Words words, const std::string& log) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw driver::Abandoned(
        text("cannot run '{}': {}", words[0], std::generic_category().message(error)));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

bool uses_ptxas() { return std::getenv(ptxas_variable) != nullptr; }

std::string assembled(const std::string& ptx, int architecture, bool at_level_0) {
  TemporaryFile source;
  const TemporaryFile cubin;
  const TemporaryFile log;
  std::string target = text("sm_{}", architecture);
  if (ptx.find(".target " + target + "a") != std::string::npos) target += "a";
  const char* tool = std::getenv(ptxas_variable);
  const int status = run_tool({tool != nullptr ? tool : "", "-arch=" + target,
                               at_level_0 ? "-O0" : "-O3", source.fill(ptx), "-o", cubin.path()},
                              log.path());
  if (status == 0) return read_bytes(cubin.path(), most_cubin_bytes);
  std::string said = join(split(read_bytes(log.path(), most_cubin_bytes), '\n'), "; ");
  if (said.find("Unsupported .version") != std::string::npos ||
      said.find("for option 'gpu-name'") != std::string::npos) {
    throw driver::Unsupported("this ptxas is too old for the PTX or the GPU");
  }
  // The file's name differs from run to run.
  for (auto at = said.find(source.path()); at != std::string::npos; at = said.find(source.path())) {
    said.replace(at, source.path().size(), "input");
  }
  if (WIFSIGNALED(status)) said = text("killed by signal {}", WTERMSIG(status));
  throw driver::CallFailed("ptxas", CUDA_ERROR_INVALID_PTX, said.substr(0, 2048));
}

}  // namespace cuconform::exec
