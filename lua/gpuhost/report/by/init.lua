-- The ways to group a run into rows. Each is one record, which by/NAME.lua returns, and one word in NAMES.
local tables = require("gpuhost.base.tables")

local groupings = {}

groupings.NAMES = tables.words(
  "op shape kind kernel range module line phase critical wait collective api gap memory rank bench latency forward "
    .. "counter source metric"
)

---@class gpuhost.Grouping
---@field title string of the first column
---@field tab string what the HTML page calls the table
---@field keys string[] a row's JSON keys, in order
---@field columns string|fun(rows: table[]): gpuhost.Column[] keys; a narrow terminal drops "key:N", highest N first
---@field name_width? integer how much of a name is worth more than the columns from 4 up
---@field headings? table<string, gpuhost.Heading> for the keys that gpuhost.report.columns lacks
---@field needs? string a view or table, with any WHERE clause, that has a row if a file has anything to show
---@field rows fun(built: gpuhost.Report, file: gpuhost.RunFile, tree: gpuhost.CallTree): table[]
---@field job_rows? fun(built: gpuhost.Job, ranks: gpuhost.RankTrace[]): table[], fun(rank: gpuhost.RankTrace): table[] one table
---for all the files of a job, and each file's part of it
---@field sort? string the default key; without one, rows keep their order
---@field ties? string the key that breaks ties; by default, self_host_ns
---@field sums? string[] the keys that add up, for the rows that --top cuts; by default, calls and self times
---@field searched? string[] the keys in which --match looks, besides a row's path or name
---@field none? string|fun(built: gpuhost.Report): string? what to say in place of an empty table
---@field label? fun(row: table): string the first column's text; by default, the row's name
---@field hides_blank_columns? boolean by default, only if the tool may not record operators
---@field finish? fun(built: gpuhost.Report, tree: gpuhost.CallTree) called once the rows are ordered and cut
---@field notes? fun(built: gpuhost.Report, traced: gpuhost.Note[]): gpuhost.Note[] adds to the lines on what was traced
---@field is_untraced? boolean rows come from no trace, and so belong to no range
---@field shows_ranges? boolean rows are a tree of ranges, with `parent` and `depth`
---@field is_tree? boolean rows have `parent` and `depth`, and are no ranges
---@field ignores_owners? boolean a row is the same whichever range or operator launched its kernels
---@field shows_metrics? boolean rows are metrics, which may be better when higher
---@field compares_ranks? boolean several files make one table, and a single row says nothing
---@field is_plotted? boolean the HTML page charts the rows
---@field gap_of? fun(row: table): [number, number] rows are idle gaps; gives one's start and length
---@field diff? gpuhost.GroupingInDiff only if `gpuhost diff` can compare by it

---@class gpuhost.GroupingInDiff
---@field view? string without --by, diff may choose this grouping if the runs have rows in this view
---@field case? string the key that tells rows of one name apart
---@field is_of_lines? boolean rows are matched by their text
---@field is_of_sizes? boolean rows have no noise, as with bytes of memory
---@field is_of_counts? boolean those sizes are kernels' counts, which gpuhost.diff.counts compares
---@field has_own_calls? boolean a row's calls grow with the work, so it can be compared per call

---@param name string one of groupings.NAMES
---@return gpuhost.Grouping
function groupings.get(name)
  return (require("gpuhost.report.by." .. name))
end

return groupings
