// Collects the values of flags into the plugin's options.
#include "clients/cli/support/plugin_options.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "clients/cli/support/values.h"

namespace coterie::cli {

Flag AnyOptionFlag(PluginOptions& options) {
  return {"--option", "NAME=VALUE",
          "An option of the plugin, such as reproducible=true. May be repeated",
          [&options](std::string_view text) {
            const size_t equals = text.find('=');
            if (equals == std::string_view::npos) {
              RefuseValue(text, "NAME=VALUE, such as algorithm=two_shot");
            }
            // Normalizes the name, so that the last use wins however it is
            // spelled.
            std::string name(text.substr(0, equals));
            absl::StripAsciiWhitespace(&name);
            absl::AsciiStrToLower(&name);
            std::ranges::replace(name, '-', '_');
            options[name] = text.substr(equals + 1);
          }};
}

Flag OptionFlag(const std::string& name, std::string placeholder,
                std::string help, PluginOptions& options) {
  return {"--" + name, std::move(placeholder), std::move(help),
          [&options, name](std::string_view text) { options[name] = text; }};
}

std::string FindOption(const PluginOptions& options, const std::string& name) {
  const auto given = options.find(name);
  std::string value =
      given != options.end()
          ? given->second
          : GetVariable("COTERIE_" + absl::AsciiStrToUpper(name)).value_or("");
  absl::StripAsciiWhitespace(&value);
  return value;
}

}  // namespace coterie::cli
