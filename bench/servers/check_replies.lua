-- For wrk: compares every reply with the file that is named after `--`, and ends with one line
-- of name=value pairs.
local threads = {}
local expected

function setup(thread)
    table.insert(threads, thread)
end

function init(arguments)
    expected = assert(io.open(arguments[1], "rb")):read("*a")
    wrong = 0 -- global, so that done() can ask for it
end

function response(status, _, body)
    if status ~= 200 or body ~= expected then
        wrong = wrong + 1
    end
end

function done(summary)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.timeout
    for _, thread in ipairs(threads) do
        failed = failed + thread:get("wrong")
    end
    local line = "requests=%d failed=%d cpu_seconds=%f"
    print(line:format(summary.requests, failed, os.clock()))
end
