-- A page of blobs. ARGV is the cursor, the pattern and the page's size.
-- Returns the next cursor, and then each key with the time at which it was written.
local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
local found = {page[1]}
for _, key in ipairs(page[2]) do
  local at = redis.call('HGET', key, 'at')
  if at then
    found[#found + 1] = key
    found[#found + 1] = at
  end
end
return found
