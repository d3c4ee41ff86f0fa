#include "local/cell_tree.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/threads.hpp"
#include "simd/vector.hpp"

namespace gramian {
namespace {

constexpr Index rows_per_task = 1024;

// Sums in the order of the columns, so that dense and sparse rows give the same bits.
template <class Row, class Normal>
double project(const Row& row, const Normal& normal) {
  double sum = 0;
  const auto add = [&](double x, double y) { sum = simd::multiply_add(x, y, sum); };
  if constexpr (Row::dense) {
    for (Index k = 0; k < normal.size; ++k) add(row.value(normal.column(k)), normal.value(k));
  } else if constexpr (Normal::dense) {
    return project(normal, row);
  } else {
    const auto* end = normal.columns + normal.size;
    const auto* place = normal.columns;
    for (Index k = 0; k < row.size && place != end; ++k) {
      place = std::lower_bound(place, end, row.column(k));
      if (place != end && *place == row.column(k)) {
        add(row.value(k), normal.value(place - normal.columns));
      }
    }
  }
  return sum;
}

struct Visit {
  Index node;
  double distance, reach;
};

template <class Row>
void add_row(const Matrix& normals, const std::vector<Cut>& cuts, const Row& row,
             std::vector<Visit>& pending, Memberships& found) {
  double total = 0;
  pending.push_back({cuts.empty() ? ~Index{0} : 0, 0, 1});
  while (!pending.empty()) {
    auto [node, distance, reach] = pending.back();
    pending.pop_back();
    while (node >= 0 && distance < reach) {
      const Cut& cut = cuts[node];
      const double height = normals.visit_row(node, [&](const auto& normal) {
        return project(row, normal);
      }) - cut.threshold;
      const bool side = height > 0;
      if (std::abs(height) < cut.reaches[!side]) {
        pending.push_back({cut.children[!side], std::hypot(distance, height), cut.reaches[!side]});
      }
      node = cut.children[side];
      reach = cut.reaches[side];
    }
    if (distance >= reach) continue;
    const double u = distance / reach;
    found.cells.push_back(~node);
    total += found.shares.emplace_back((1 - u) * (1 - u) * (1 + 2 * u));
  }
  for (Index k = found.starts.back(); k < std::ssize(found.shares); ++k) found.shares[k] /= total;
  found.starts.push_back(std::ssize(found.cells));
}

}  // namespace

void project_rows(const Matrix& X, const double* normal, double* heights) {
  const DenseRow<double> along{normal, X.columns};
  for (Index i = 0; i < X.rows; ++i) {
    heights[i] = X.visit_row(i, [&](const auto& row) { return project(row, along); });
  }
}

Memberships locate(const Matrix& normals, const std::vector<Cut>& cuts, const Matrix& X) {
  const Range rows{0, X.rows};
  std::vector<Memberships> parts(rows.piece_count(rows_per_task));
  const double work = 200.0 * static_cast<double>(X.stored_count());
  parallel_for(std::ssize(parts), threads_for(work), [&](Index task, int) {
    const Range piece = rows.piece(task, rows_per_task);
    std::vector<Visit> pending;
    Memberships found;
    for (Index i = piece.begin; i < piece.end; ++i) {
      X.visit_row(i, [&](const auto& row) { add_row(normals, cuts, row, pending, found); });
    }
    parts[task] = std::move(found);
  });

  Memberships all;
  for (const Memberships& part : parts) {
    for (Index i = 1; i < std::ssize(part.starts); ++i) {
      all.starts.push_back(std::ssize(all.cells) + part.starts[i]);
    }
    all.cells.insert(all.cells.end(), part.cells.begin(), part.cells.end());
    all.shares.insert(all.shares.end(), part.shares.begin(), part.shares.end());
  }
  return all;
}

}  // namespace gramian
