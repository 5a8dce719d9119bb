-- Reads the pool's state, or replaces it if it is still the one that the caller has seen.
--
-- KEYS[1]  a hash: "state", its "tag", and the line of replicas whose swaps have failed
-- ARGV     the tag seen, the server seen; and for a swap: the replica, the milliseconds that it
--          needs for a turn, the new tag, the new state, a channel, and the replicas to wake
-- Returns  the verdict, the time in milliseconds, the server, the milliseconds to wait for a turn,
--          the tag, and the state unless the caller has it
--
-- While there is a line, only its head may swap, so a slow replica cannot lose for ever. A turn
-- that is not taken runs out, so a frozen replica holds the others up once, briefly.
local key = KEYS[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local info = redis.pcall('INFO', 'server')
local at = type(info) == 'string' and string.find(info, 'run_id:', 1, true)
local server = at and string.sub(info, at + 7, at + 46) or ''

local held = redis.call('HMGET', key, 'tag', 'line', 'turn_ends')
local tag = held[1] or ''

local function report(wait)
  local state = tag ~= ARGV[1] and redis.call('HGET', key, 'state') or ''
  return { 0, now, server, wait, tag, state }
end

if #ARGV == 2 then
  return report(0)
end

local me, line, turn_ends = ARGV[3], {}, tonumber(held[3]) or 0
for replica, turn in string.gmatch(held[2] or '', '(%x+):(%d+)') do
  line[#line + 1] = { replica = replica, turn = tonumber(turn) }
end

local function next_turn()
  table.remove(line, 1)
  turn_ends = line[1] and now + line[1].turn or 0
end

local function line_text()
  local words = {}
  for i, place in ipairs(line) do
    words[i] = place.replica .. ':' .. place.turn
  end
  return table.concat(words, ' ')
end

-- The second case is a clock that has jumped back.
if line[1] and line[1].replica ~= me and (turn_ends <= now or turn_ends > now + line[1].turn) then
  next_turn()
end

if tag == ARGV[1] and server == ARGV[2] and (not line[1] or line[1].replica == me) then
  next_turn()
  redis.call('HSET', key, 'tag', ARGV[5], 'state', ARGV[6], 'line', line_text(),
    'turn_ends', turn_ends)
  local wake = ARGV[8] .. (line[1] and line[1].replica or '')
  if wake ~= '' then
    redis.pcall('PUBLISH', ARGV[7], wake)
  end
  return { 1, now, server, 0, ARGV[5], '' }
end

local place = 1
while line[place] and line[place].replica ~= me do
  place = place + 1
end
if not line[1] then
  turn_ends = now + ARGV[4]
end
line[place] = line[place] or { replica = me, turn = tonumber(ARGV[4]) }
redis.call('HSET', key, 'line', line_text(), 'turn_ends', turn_ends)
return report(place == 1 and 0 or math.max(turn_ends - now, 1))
