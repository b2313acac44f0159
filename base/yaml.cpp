#include "psbench/base/yaml.h"

#include <yaml-cpp/eventhandler.h>

#include <set>
#include <sstream>

namespace psbench {
namespace {

// Bounds the size of a document with its aliases expanded, in bytes of text.
class ExpandedSize {
 public:
  explicit ExpandedSize(std::size_t text_bytes) : left_(kSpare + 2 * text_bytes) {}

  void count(const YAML::Node& node, int depth = 0) {
    const std::size_t bytes = kBytesForANode + node.Scalar().size();
    if (bytes > left_ || depth > kDeepest) {
      throw YAML::Exception(node.Mark(),
                            "its aliases multiply it beyond the limit, or it is nested too deeply");
    }
    left_ -= bytes;
    for (const auto& item : node) {
      if (node.IsMap()) count(item.first, depth + 1);
      count(node.IsMap() ? item.second : static_cast<const YAML::Node&>(item), depth + 1);
    }
  }

 private:
  static constexpr std::size_t kSpare = 1'000'000;
  static constexpr std::size_t kBytesForANode = 2;
  static constexpr int kDeepest = 100;

  std::size_t left_;
};

// At a token that cannot start a document, such as a comma, yaml-cpp yields empty ones forever.
class LoopCheck : public YAML::EventHandler {
 public:
  static void run(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    LoopCheck check;
    while (parser.HandleNextDocument(check)) {
    }
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == last_start_)
      throw YAML::Exception(mark, "a comma or other symbol is out of place here; remove it");
    last_start_ = mark.pos;
  }

  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int last_start_ = -1;
};

}  // namespace

std::vector<YAML::Node> load_yaml(const std::string& text) {
  LoopCheck::run(text);
  std::vector<YAML::Node> documents;
  ExpandedSize size(text.size());
  for (const YAML::Node& document : YAML::LoadAll(text)) {
    size.count(document);
    if (!document.IsNull()) documents.push_back(document);
  }
  return documents;
}

std::string explain_yaml_error(const YAML::Exception& error, const std::string& text) {
  return "this is not valid YAML: " + error.msg +
         (text.find('\t') != std::string::npos ? "; indent with spaces, not tabs" : "");
}

std::vector<std::pair<YAML::Node, YAML::Node>> yaml_entries(const YAML::Node& map) {
  std::vector<std::pair<YAML::Node, YAML::Node>> own;
  std::vector<YAML::Node> sources;
  std::set<std::string> keys;
  for (const auto& item : map) {
    const std::string& key = item.first.Scalar();
    if (key == "<<" && item.second.IsSequence()) {
      for (const YAML::Node& source : item.second) sources.push_back(source);
    } else if (key == "<<") {
      sources.push_back(item.second);
    } else {
      own.emplace_back(item.first, item.second);
      keys.insert(key);
    }
  }
  // Assigning to a YAML::Node changes what it refers to, so these are only ever appended.
  std::vector<std::pair<YAML::Node, YAML::Node>> entries;
  for (const YAML::Node& source : sources) {
    if (!source.IsMap()) throw YAML::Exception(source.Mark(), "<< needs a map, such as *defaults");
    for (const auto& entry : yaml_entries(source)) {
      if (keys.insert(entry.first.Scalar()).second) entries.push_back(entry);
    }
  }
  for (const auto& entry : own) entries.push_back(entry);
  return entries;
}

}  // namespace psbench
