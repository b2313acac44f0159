#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "psbench/results/analysis/fleet.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/escape.h"

namespace psbench::results {
namespace {

struct Shade {
  double least_share;
  const char* fill;
  const char* label;
};

// Healthy pairs are faint, so that a single bad one shows among 65,000.
constexpr std::array<Shade, 6> kShades{{{0.95, "#3d9be040", "95%+"},
                                        {0.85, "#3d9be0a0", "85%+"},
                                        {0.7, "#f0c030", "70%+"},
                                        {0.5, "#e68a00", "50%+"},
                                        {0, "#d52e00", "less"},
                                        {-1, "#a040c0", "failed"}}};
constexpr double kLongestSide = 960;
constexpr double kLargestCell = 56;
constexpr double kLineHeight = 14;
constexpr double kLegendHeight = 44;
constexpr double kLeastWidth = 400;
constexpr std::size_t kLongestLabel = 24;
constexpr std::size_t kMostTooltips = 1024;

class HeatMap {
 public:
  HeatMap(const Rail& rail, const std::vector<std::string>& hosts)
      : rail_(rail),
        hosts_(hosts),
        healthy_(rail.healthy_mb_per_s.value_or(
            quantile_of(rail.pairs, &PairFigures::mb_per_s).value_or(1))),
        cell_(std::min(kLargestCell, kLongestSide / static_cast<double>(
                                                        std::max<std::size_t>(hosts.size(), 1)))) {
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      positions_[hosts[i]] = i;
      margin_ = std::max(margin_,
                         16 + 7.5 * static_cast<double>(std::min(hosts[i].size(), kLongestLabel)));
    }
  }

  [[nodiscard]] std::string svg(std::vector<FleetFinding> findings) const {
    std::erase_if(findings, [this](const FleetFinding& each) {
      return each.rail.value_or(rail_.name) != rail_.name || each.hosts.size() > 2 ||
             !std::ranges::all_of(each.hosts,
                                  [this](const auto& host) { return positions_.contains(host); });
    });
    const double side = place(hosts_.size()) + kLineHeight;
    return fmt::format(
        R"svg(<svg class="chart" style="flex:none;max-width:100%" role="img" aria-label="The rate of each pair" width="{0:.0f}" viewBox="0 0 {0:.0f} {1:.0f}">{2}<g transform="translate(0 {3})">{4}{5}{6}{7}</g></svg>)svg",
        std::max(side, kLeastWidth), side + kLegendHeight, legend(), kLegendHeight, cells(),
        details(), labels(findings), rings(findings));
  }

 private:
  [[nodiscard]] double place(std::size_t position) const {
    return margin_ + cell_ * static_cast<double>(position);
  }
  [[nodiscard]] double middle(const std::string& host) const {
    return place(positions_.at(host)) + cell_ / 2;
  }
  [[nodiscard]] bool is_shown(const PairFigures& pair) const {
    return positions_.contains(pair.from) && positions_.contains(pair.to) &&
           (pair.mb_per_s || pair.failure);
  }

  [[nodiscard]] std::size_t shade_of(const PairFigures& pair) const {
    const double share = pair.failure || !pair.mb_per_s ? -1 : *pair.mb_per_s / healthy_;
    std::size_t shade = 0;
    while (shade + 1 < kShades.size() && !(share >= kShades.at(shade).least_share)) ++shade;
    return shade;
  }

  [[nodiscard]] std::string legend() const {
    std::string svg =
        fmt::format(R"(<text y="12">Rows send to columns, in {}. Share of a healthy rate:</text>)",
                    unit_for(rail_).name);
    double x = 0;
    for (const Shade& shade : kShades) {
      svg += fmt::format(
          R"(<rect x="{}" y="22" width="12" height="12" fill="{}"/><text x="{}" y="32">{}</text>)",
          x, shade.fill, x + 16, shade.label);
      x += 34 + 7 * static_cast<double>(std::string_view(shade.label).size());
    }
    return svg;
  }

  // A path for each shade, with runs of cells joined, keeps the page small.
  [[nodiscard]] std::string cells() const {
    std::array<std::set<std::pair<std::size_t, std::size_t>>, kShades.size()> by_shade;
    for (const PairFigures& pair : rail_.pairs) {
      if (is_shown(pair))
        by_shade.at(shade_of(pair)).emplace(positions_.at(pair.from), positions_.at(pair.to));
    }
    std::string svg;
    for (std::size_t shade = 0; const auto& all : by_shade) {
      std::string path;
      for (auto next = all.begin(); next != all.end();) {
        const auto [row, column] = *next;
        std::size_t run = 0;
        for (; next != all.end() && *next == std::pair(row, column + run); ++next) ++run;
        path += fmt::format("M{0} {1}h{2}v1h-{2}z", column, row, run);
      }
      svg += fmt::format(
          R"svg(<path shape-rendering="crispEdges" transform="translate({0} {0}) scale({1})" fill="{2}" d="{3}"/>)svg",
          margin_, cell_, kShades.at(shade++).fill, path);
    }
    return svg;
  }

  // Writes figures where the cells have room. All pairs get tooltips, or the bad ones if they are
  // many.
  [[nodiscard]] std::string details() const {
    constexpr double kRoomForAFigure = 40;
    std::string svg;
    const BitUnit unit = unit_for(rail_);
    std::size_t count = 0;
    for (const PairFigures& pair : rail_.pairs) {
      if (!is_shown(pair) || (rail_.pairs.size() > kMostTooltips && shade_of(pair) < 2)) continue;
      if (++count > kMostTooltips) break;
      const double rate = pair.mb_per_s.value_or(0);
      if (cell_ >= kRoomForAFigure) {
        svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle" style="fill:{}">{}</text>)",
                           middle(pair.to), middle(pair.from) + 4,
                           shade_of(pair) < 2 ? "var(--ink)" : "#000",
                           pair.failure ? "" : unit.figure(rate));
      }
      svg += fmt::format(
          R"(<rect x="{0:.1f}" y="{1:.1f}" width="{2:.1f}" height="{2:.1f}" fill="transparent"><title>{3}</title></rect>)",
          middle(pair.to) - cell_ / 2, middle(pair.from) - cell_ / 2, cell_,
          escape_xml(fmt::format("{} to {}: {}", pair.from, pair.to,
                                 pair.failure.value_or(format_bit_rate(rate)))));
    }
    return svg;
  }

  // The hosts of findings come first, and then as many others as have room.
  [[nodiscard]] std::string labels(const std::vector<FleetFinding>& findings) const {
    std::set<double> taken;
    std::string svg;
    const auto add = [&](const std::string& host, const char* style) {
      const double at = middle(host) + 4;
      if (const auto near = taken.upper_bound(at - kLineHeight);
          near != taken.end() && *near < at + kLineHeight)
        return;
      taken.insert(at);
      svg += fmt::format(
          R"svg(<text class="{0}" x="{1}" y="{2:.1f}" text-anchor="end">{3}</text><text class="{0}" transform="translate({2:.1f} {1}) rotate(-90)">{3}</text>)svg",
          style, margin_ - 6, at, escape_xml(host.substr(0, kLongestLabel)));
    };
    for (const FleetFinding& finding : findings) {
      for (const std::string& host : finding.hosts) add(host, "title");
    }
    for (const std::string& host : hosts_) add(host, "");
    return svg;
  }

  // A lossy pair may have the usual rate, and one cell of many is easily missed.
  [[nodiscard]] std::string rings(const std::vector<FleetFinding>& findings) const {
    std::string svg;
    const auto add = [&](const std::string& from, const std::string& to) {
      svg += fmt::format(
          R"svg(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="none" stroke="var(--ink)" stroke-width="2"/>)svg",
          middle(to), middle(from), std::max(9.0, 0.45 * cell_));
    };
    for (const FleetFinding& finding : findings) {
      if (finding.hosts.size() != 2) continue;
      add(finding.hosts[0], finding.hosts[1]);
      if (finding.direction == direction::kBoth) add(finding.hosts[1], finding.hosts[0]);
    }
    return svg;
  }

  const Rail& rail_;
  const std::vector<std::string>& hosts_;
  double healthy_;
  double cell_;
  double margin_ = 0;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace

std::string heat_map(const Rail& rail, const std::vector<std::string>& hosts,
                     const std::vector<FleetFinding>& findings) {
  return HeatMap(rail, hosts).svg(findings);
}

}  // namespace psbench::results
