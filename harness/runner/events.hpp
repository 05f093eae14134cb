// The runner's answers, as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "exec/plan/case.hpp"
#include "exec/state/session.hpp"
#include "exec/state/variant_result.hpp"

namespace cuconform::runner {

nlohmann::json description_event(const exec::Case& test, bool with_ptx);
nlohmann::json driver_event(exec::Session& session);
nlohmann::json program_event(const std::string& path);
nlohmann::json variant_event(std::size_t index, const exec::VariantResult& outcome);

}  // namespace cuconform::runner
