// The driver for many queries.
//
//   for each task: some tiles of one group, on any thread
//     for each block of keys                packed once, with its values
//       for each tile                       scores = keys @ queries.T; weights; sums += values.T @ weights
//
// A group's rows are its queries, each with all its heads, so the heads share the packing, and a tile spans
// few positions on the diagonal. Tiles and blocks lie where the shapes alone say, so threads change no bit.

#include <span>

#include "ops/attention/problem.h"

namespace kp::attention {
namespace {

// The multiply-adds that justify one more thread.
constexpr double kWorkPerThread = 1 << 18;

// Threads take tasks as they come free. With several each, a slow core delays only a small part of the work.
constexpr Index kTasksPerThread = 4;

constexpr Index kMostTiles = 24;  // in a task

// Cuts a group's rows into tiles of whole vectors, as evenly as can be.
struct Tiling {
  Tiling(const Problem& problem, const Microkernels& microkernels)
      : rows(problem.queries * problem.share),
        lanes(microkernels.lanes),
        vectors(divide_up(rows, lanes)),
        count(divide_up(rows, microkernels.tiles.width)) {}

  Index start_of(Index tile) const {
    return (tile * (vectors / count) + std::min(tile, vectors % count)) * lanes;
  }

  const Index rows, lanes, vectors, count;
};

struct Tile {
  Index top, width;
  Keys by_any, by_all;  // the keys that its queries see
  float *queries, *sums;
  Softmax softmax;
};

class Task {
 public:
  Task(const Problem& problem, const Microkernels& microkernels, const Tiling& tiling, Index batch,
       Index group)
      : problem_(problem),
        microkernels_(microkernels),
        tiles_(microkernels.tiles),
        tiling_(tiling),
        batch_(batch),
        group_(group),
        length_(problem.length_of(batch)),
        size_(round_up(problem.size, kPanel)),
        value_size_(round_up(problem.value_size, kPanel)),
        longest_row_(std::max({size_, value_size_, tiles_.key_block})) {}

  void run(Index first_tile, Index count) {
    Tile all[kMostTiles];
    const std::span tiles(all, count);
    for (Index i = 0; i < count; ++i) tiles[i] = tile_at(first_tile + i);
    Parts sizes;
    place(sizes, tiles);
    const Scratch scratch(sizes.bytes());
    Parts parts(scratch.as<float>());
    place(parts, tiles);

    for (const Tile& tile : tiles) start(tile);
    const Keys seen{tiles.front().by_any.first, tiles.back().by_any.end};
    for (Index key = seen.first - seen.first % tiles_.key_block; key < seen.end; key += tiles_.key_block) {
      const Keys block = within({key, key + tiles_.key_block}, seen);
      pack(block);
      for (const Tile& tile : tiles) {
        if (const Keys keys = within(block, tile.by_any); keys.first < keys.end)
          attend(tile, keys, keys.first - block.first);
      }
    }
    for (const Tile& tile : tiles) finish(tile);
  }

 private:
  // It starts with a whole panel.
  static Keys within(Keys block, Keys seen) {
    return {std::max(block.first, seen.first - seen.first % kPanel), std::min(block.end, seen.end)};
  }

  // The last row stands in for those that pad a tile.
  Index query_of(Index row) const { return std::min(row, tiling_.rows - 1) / problem_.share; }

  Tile tile_at(Index index) const {
    const Index top = tiling_.start_of(index), end = tiling_.start_of(index + 1);
    const Keys first = problem_.seen_by(query_of(top), length_),
               last = problem_.seen_by(query_of(end - 1), length_);
    return {top, end - top, {first.first, last.end}, {last.first, first.end}};
  }

  void place(Parts& parts, std::span<Tile> tiles) {
    keys_ = parts.take(tiles_.key_block * size_), values_ = parts.take(value_size_ * value_stride() / kPanel);
    scores_ = parts.take(tiles_.key_block * tiles_.width);
    staged_ = parts.take(std::max(tiles_.width, kPanel) * longest_row_);
    for (Tile& tile : tiles) {
      tile.queries = parts.take(size_ * tile.width), tile.sums = parts.take(value_size_ * tile.width);
      tile.softmax = {parts.take(tile.width), parts.take(tile.width), parts.take(tile.width)};
    }
  }

  // Of the values' panels. The extra line keeps a row's parts in different cache sets.
  Index value_stride() const { return (tiles_.key_block + 1) * kPanel; }

  // Calls body(r, address) with each of a tile's rows of `array`.
  template <class Body>
  void for_rows(const Tile& tile, const Heads& array, const Body& body) const {
    const Index share = problem_.share, last = std::min(tile.width, tiling_.rows - tile.top) - 1;
    const Index head_stride = array.head_stride,
                to_next_query = array.token_stride - (share - 1) * head_stride;
    Index head = tile.top % share;
    char* row = array.row(batch_, group_ * share + head, tile.top / share);
    for (Index r = 0, width = tile.width; r < width; ++r) {
      body(r, row);
      if (r >= last) continue;
      head = head + 1 == share ? 0 : head + 1;
      row += head ? head_stride : to_next_query;
    }
  }

  const float* floats_of(const char* row, Format format, Index count, Index place) const {
    return as_floats(microkernels_, row, format, count, staged_ + place * longest_row_);
  }

  void start(const Tile& tile) const {
    const float* rows[kWidestTile];
    for_rows(tile, problem_.q, [&](Index r, const char* row) {
      rows[r] = floats_of(row, problem_.q.format, problem_.size, r);
    });
    tiles_.transpose(rows, tile.width, problem_.size, problem_.scale, tile.queries, tile.width);
    std::fill_n(tile.sums, value_size_ * tile.width, 0);
    std::fill_n(tile.softmax.maxima, tile.width, kNoMaximum);
    std::fill_n(tile.softmax.totals, tile.width, 0);
  }

  // Lists up to a panel's worth of rows as floats. The last stands in for any that are missing.
  void list_rows(const char* row, Index stride, Index left, Format format, Index count,
                 const float** rows) const {
    const Index present = std::min(left, kPanel);
    if (format.is_dense_float32()) {
      for (Index r = 0; r < present; ++r) rows[r] = reinterpret_cast<const float*>(row + r * stride);
    } else {
      for (Index r = 0; r < present; ++r) rows[r] = floats_of(row + r * stride, format, count, r);
    }
    std::fill(rows + present, rows + kPanel, rows[present - 1]);
  }

  void spread(const char* first, Index stride, Index lines, Format format, Index count, float* to,
              Index panel_stride) const {
    const float* rows[kPanel];
    for (Index done = 0; done < lines; done += kPanel) {
      list_rows(first + done * stride, stride, lines - done, format, count, rows);
      tiles_.spread(rows, std::min(kPanel, lines - done), count, to + done * kPanel, panel_stride);
    }
  }

  void pack(Keys block) const {
    const Heads &k = problem_.k, &v = problem_.v;
    const Index count = block.end - block.first;
    const char* const keys = k.row(batch_, group_, block.first);
    if (const Format across{k.format.dtype, k.token_stride}; across.stride == bytes_of(across.dtype)) {
      spread(keys, k.format.stride, problem_.size, across, count, keys_,
             size_ * kPanel);  // stored transposed
    } else {
      const float* rows[kPanel];
      for (Index done = 0; done < count; done += kPanel) {
        list_rows(keys + done * k.token_stride, k.token_stride, count - done, k.format, problem_.size, rows);
        tiles_.transpose(rows, kPanel, problem_.size, 1, keys_ + done * size_, kPanel);
      }
    }
    spread(v.row(batch_, group_, block.first), v.token_stride, count, v.format, problem_.value_size, values_,
           value_stride());
  }

  // `skipped` keys of the packed block come before these.
  void attend(const Tile& tile, Keys keys, Index skipped) const {
    const Index count = keys.end - keys.first;
    tiles_.multiply(
        {keys_ + skipped * size_, size_ * kPanel, count, problem_.size, tile.queries, scores_, tile.width});
    if (problem_.softcap) microkernels_.cap(scores_, count * tile.width, problem_.softcap);
    if (problem_.mask.data) add_mask(tile, keys);
    if (keys.first < tile.by_all.first || keys.end > tile.by_all.end) hide_unseen(tile, keys);
    tiles_.weigh(scores_, tile.width, count, tile.softmax);
    tiles_.multiply({values_ + skipped * kPanel, value_stride(), problem_.value_size, count, scores_,
                     tile.sums, tile.width, tile.softmax.factors});
  }

  void add_mask(const Tile& tile, Keys keys) const {
    const Heads& mask = problem_.mask;
    const Index count = keys.end - keys.first, offset = keys.first * mask.format.stride;
    if (!mask.token_stride && (!mask.head_stride || problem_.share == 1)) {
      const char* row = mask.row(batch_, group_ * problem_.share, 0);
      return tiles_.add_to_all(floats_of(row + offset, mask.format, count, 0), tile.width, count, scores_);
    }
    const float* rows[kWidestTile];
    const char* last = nullptr;
    for_rows(tile, mask, [&](Index r, const char* row) {
      rows[r] =
          row == std::exchange(last, row) ? rows[r - 1] : floats_of(row + offset, mask.format, count, r);
    });
    tiles_.add_transposed(rows, tile.width, count, scores_);
  }

  void hide_unseen(const Tile& tile, Keys keys) const {
    int32_t firsts[kWidestTile], ends[kWidestTile];
    const auto in_block = [&](Index key) {
      return int32_t(std::clamp(key, keys.first, keys.end) - keys.first);
    };
    Index query = tile.top / problem_.share, head = tile.top % problem_.share;
    for (Index r = 0; r < tile.width; ++r) {
      const Keys seen = problem_.seen_by(query, length_);
      firsts[r] = in_block(seen.first), ends[r] = in_block(seen.end);
      if (query + 1 < problem_.queries && ++head == problem_.share) head = 0, ++query;
    }
    const int32_t left = in_block(tile.by_all.first), right = std::max(left, in_block(tile.by_all.end));
    tiles_.hide(scores_, tile.width, 0, left, firsts, ends);
    tiles_.hide(scores_ + right * tile.width, tile.width, right, keys.end - keys.first - right, firsts, ends);
  }

  void finish(const Tile& tile) const {
    const Heads& out = problem_.out;
    const Index live = std::min(tile.width, tiling_.rows - tile.top);
    const bool is_direct = out.format.is_dense_float32();
    float* rows[kWidestTile];
    for_rows(tile, out, [&](Index r, char* row) {
      rows[r] = is_direct && r < live ? reinterpret_cast<float*>(row) : staged_ + r * longest_row_;
    });
    const bool has_no_nan =
        tiles_.finish(tile.sums, tile.softmax.totals, tile.width, problem_.value_size, rows);
    if (!is_direct) {
      for_rows(tile, out, [&](Index r, char* row) {
        if (r < live) microkernels_.write(rows[r], problem_.value_size, row, out.format);
      });
    }
    // A NaN or infinite value reaches all of a tile's queries, also those from which its key is hidden.
    if (has_no_nan || !problem_.causal) return;
    for (Index query = query_of(tile.top); query <= query_of(tile.top + live - 1); ++query) {
      const Index first = query * problem_.share;
      run_heads(problem_, microkernels_, {batch_, group_, query}, std::max<Index>(tile.top - first, 0),
                std::min(tile.top + live - first, problem_.share));
    }
  }

  const Problem& problem_;
  const Microkernels& microkernels_;
  const Microkernels::Tiles& tiles_;
  const Tiling& tiling_;
  const Index batch_, group_, length_;
  const Index size_, value_size_, longest_row_;  // padded to whole panels
  float *keys_, *values_, *scores_, *staged_;
};

}  // namespace

void run_tiles(const Problem& problem, const Microkernels& microkernels, int threads) {
  const Tiling tiling(problem, microkernels);
  const Index groups = problem.batch * problem.groups, sizes = problem.size + problem.value_size;
  const double work = double(groups) * tiling.rows * std::min(problem.keys, problem.window) * sizes;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));

  // Each task packs the keys again, so it has as many tiles as can keep their queries and sums in the L2
  // cache.
  const Index fitting = host->l2_bytes / 2 / (microkernels.tiles.width * sizes * sizeof(float));
  Index parts = divide_up(tiling.count, std::clamp<Index>(fitting, 1, kMostTiles));
  if (threads > 1) parts = std::clamp(divide_up(kTasksPerThread * threads, groups), parts, tiling.count);

  // Later queries see more keys, so they go first.
  parallel_for(parts * groups, threads, [&](Index index) {
    const Index part = parts - 1 - (problem.causal ? index / groups : index % parts);
    const Index group = problem.causal ? index % groups : index / parts;
    const Index first = tiling.count * part / parts, end = tiling.count * (part + 1) / parts;
    Task(problem, microkernels, tiling, group / problem.groups, group % problem.groups)
        .run(first, end - first);
  });
}

}  // namespace kp::attention
