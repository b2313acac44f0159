#include "psbench/bench/control/protocol.h"

#include "psbench/base/json.h"

namespace psbench::bench::protocol {
namespace {

template <std::size_t Index = 0>
Message decode_body(const std::string& type, const Json& json) {
  if constexpr (Index == std::variant_size_v<Message>) {
    throw ChannelError("a control message has an unknown type");
  } else {
    using Body = std::variant_alternative_t<Index, Message>;
    return type == Body::kType ? Message(json.get<Body>()) : decode_body<Index + 1>(type, json);
  }
}

}  // namespace

std::string encode(const Message& message) {
  return std::visit(
      [](const auto& body) {
        Json json = body;
        json["type"] = body.kType;
        return dump(json);
      },
      message);
}

Message decode(std::string_view text) {
  try {
    const auto json = parse_json(text);
    return decode_body(json.at("type").get<std::string>(), json);
  } catch (const std::exception& error) {
    throw ChannelError(std::string("a control message is malformed: ") + error.what());
  }
}

}  // namespace psbench::bench::protocol
