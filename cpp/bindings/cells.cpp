// The tree of a local model's cells.
#include "bindings/conversions.hpp"
#include "local/cell_tree.hpp"

namespace gramian::bindings {
namespace {

template <class T>
Array<T> to_array(const std::vector<T>& values) {
  Array<T> array(std::ssize(values));
  std::ranges::copy(values, array.mutable_data());
  return array;
}

Array<double> project(const py::object& X, const Array<double>& normal) {
  const HeldMatrix x(X);
  require(normal.size() == x.columns, "the normal does not match X");
  Array<double> heights(x.rows);
  project_rows(x, normal.data(), heights.mutable_data());
  return heights;
}

class HeldCellTree {
 public:
  HeldCellTree(const py::object& normals, const Array<double>& thresholds,
               const Array<Index>& children, const Array<double>& reaches)
      : normals_(normals) {
    const Index count = normals_.rows;
    require(normals_.is_sparse() && thresholds.size() == count && children.size() == 2 * count &&
                reaches.size() == 2 * count,
            "the arrays of the cells do not match each other");
    // With one parent for each node, and parents first, every walk ends and meets a cell once.
    std::vector<bool> has_parent(2 * count + 1);
    for (Index i = 0; i < count; ++i) {
      Cut& cut = cuts_.emplace_back(Cut{thresholds.data()[i], {}, {}});
      for (int side : {0, 1}) {
        const Index child = cut.children[side] = children.data()[2 * i + side];
        cut.reaches[side] = reaches.data()[2 * i + side];
        require((child < 0 ? ~child <= count : i < child && child < count) &&
                    !has_parent[child + count + 1] && cut.reaches[side] > 0,
                "the cells do not form a tree");
        has_parent[child + count + 1] = true;
      }
    }
  }

  py::tuple locate(const py::object& X) const {
    const HeldMatrix x(X);
    require(x.columns == normals_.columns, "X does not match the cells");
    const Memberships found =
        run_interruptibly([&] { return gramian::locate(normals_, cuts_, x); });
    return py::make_tuple(to_array(found.shares), to_array(found.cells), to_array(found.starts));
  }

 private:
  HeldMatrix normals_;
  std::vector<Cut> cuts_;
};

}  // namespace

void bind_cells(py::module_& module) {
  module.def("project", &project);
  py::class_<HeldCellTree>(module, "CellTree", py::module_local())
      .def(py::init<const py::object&, const Array<double>&, const Array<Index>&,
                    const Array<double>&>())
      .def("locate", &HeldCellTree::locate);
}

}  // namespace gramian::bindings
