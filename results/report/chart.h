#pragma once

#include <string>
#include <vector>

namespace psbench::results {

/// Lines through points that have intervals, as SVG.
struct Chart {
  struct Point {
    double x = 0;
    double y = 0;
    double low = 0;
    double high = 0;
  };
  struct Line {
    std::string name;
    std::size_t style = 0;  ///< Picks the colour, the marker and the dashes.
    std::vector<Point> points;
  };
  struct Tick {
    double x = 0;
    std::string label;
  };

  std::string title;
  std::string x_title;
  std::string y_title;
  std::vector<Tick> ticks;  ///< In ascending order. Those that would collide are left out.
  std::vector<Line> lines;

  static constexpr int kUsualWidth = 560;
  int width = kUsualWidth;
  [[nodiscard]] int height() const;
  /// An <svg> element, `top` units down its parent. It needs chart_style().
  [[nodiscard]] std::string svg(int top = 0) const;
};

/// CSS for the charts and their palette, in light and dark.
std::string chart_style();
/// The CSS class that sets --series to a style's colour.
std::string series_class(std::size_t style);

/// For a page, which shows two abreast; one that has its row to itself is twice as wide.
std::vector<std::string> svg_elements(std::vector<Chart> charts);

/// A file of its own, with the charts one below the other.
std::string svg_document(const std::vector<Chart>& charts);

}  // namespace psbench::results
