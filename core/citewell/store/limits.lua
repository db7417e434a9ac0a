-- One service's limits, kept for the whole fleet. Times are in seconds.
-- KEYS[1] holds the service's state as JSON. Each API key has a lane in it, and beside it a sorted set of
-- the permits that are out, scored by when they expire.
local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = request.now or clock[1] + clock[2] / 1e6

local PERMIT_LIFE, GRANT_LIFE = 10, 5  -- Heartbeats renew a permit that is in use.
local AHEAD = 0.25        -- A paced call is let in this early, so that it starts on time.
local MARGIN = 1.04       -- Calls arrive less evenly than they leave.
local KEY_REST = 300      -- A key that was set aside is tried again after this.
local MEMORY = 1800       -- Learned limits are dropped after this long without a refusal.
local LONG_PAUSE = 5      -- A host that asks for more is not waited for; a provider that does has a rate limit.
local FIRST_WINDOW = 8    -- A batch starts with this many calls to a provider whose limits are unknown.

local stored = redis.call('GET', KEYS[1])
local state = stored and cjson.decode(stored)
  or {lanes = {}, waiters = {}, calls = 0, tokens = 0, rate_limited = 0, failures = 0, failed_at = 0, served_at = 0}
state.service = request.service or state.service
local service = state.service
if not service then return '{"unknown": true}' end

local function permits(key) return KEYS[1] .. ':' .. key end

local function in_use(key)
  redis.call('ZREMRANGEBYSCORE', permits(key), '-inf', now)
  return redis.call('ZCARD', permits(key))
end

local function hold(key, id, life)
  redis.call('ZADD', permits(key), now + life, id)
  redis.call('EXPIRE', permits(key), 3600)
end

local function lane_of(key)
  local lane = state.lanes[key]
    or {used_at = 0, booked = 0, next_start = 0, paused_until = 0, refusals = 0, window = FIRST_WINDOW,
        spent = {}}
  state.lanes[key] = lane
  if lane.learned and now - lane.learned.at > MEMORY then lane.learned, lane.window = nil, FIRST_WINDOW end
  return lane
end

local function lower(a, b) return a and b and math.min(a, b) or a or b end
local function concurrency(lane) return lower(service.concurrency, lane.learned and lane.learned.concurrency) end
local function per_minute(lane) return lower(service.requests_per_minute, lane.learned and lane.learned.rate) end
local function interval(lane) return per_minute(lane) and 60 / per_minute(lane) * (lane.margin or MARGIN) or 0 end
local function is_set_aside(lane) return lane.rejected ~= nil and now - lane.rejected.at < KEY_REST end

-- Requests and tokens of the last minute. `spent` is a list of {second, requests, tokens}, oldest first.
local function last_minute(lane)
  while lane.spent[1] and lane.spent[1][1] + 62 <= now do table.remove(lane.spent, 1) end
  local requests, tokens = 0, 0
  for _, second in ipairs(lane.spent) do requests, tokens = requests + second[2], tokens + second[3] end
  return requests, tokens
end

local function spend(lane, at, requests, tokens)
  for _, second in ipairs(lane.spent) do
    if second[1] == math.floor(at) then
      second[2], second[3] = second[2] + requests, math.max(0, second[3] + tokens)
      return
    end
  end
  if requests > 0 then table.insert(lane.spent, {math.floor(at), requests, tokens}) end
end

-- With every key set aside all are tried anyway: a refusal costs nothing, and credit may have been added.
local function usable_keys()
  local keys = {}
  for _, key in ipairs(service.keys) do
    if not is_set_aside(lane_of(key)) then table.insert(keys, key) end
  end
  return #keys > 0 and keys or service.keys, #keys
end

local function paused_seconds()
  local soonest = math.huge
  for _, key in ipairs((usable_keys())) do soonest = math.min(soonest, lane_of(key).paused_until) end
  return math.max(0, soonest - now)
end

local function is_down()
  local keys, working = usable_keys()
  local refusing = true
  for _, key in ipairs(keys) do
    local lane = lane_of(key)
    refusing = refusing and (lane.paused_until > now + 10 or (lane.refusals >= 4 and lane.paused_until > now - 10))
  end
  return working == 0 or refusing or (state.failures >= 3 and now - state.failed_at < 30)
end

-- Seconds until a lane could take a call. A full lane frees when a call ends, so 1 is only a time to look again.
local function wait_for(key, tokens, priority)
  local lane = lane_of(key)
  local wait = math.max(lane.paused_until, math.max(lane.booked, lane.next_start) - AHEAD) - now
  if lane.learned and lane.learned.rate and wait > 0 and lane.paused_until <= now then lane.learned.paced = true end
  local _, spent = last_minute(lane)
  if service.tokens_per_minute then
    -- A call larger than the whole limit goes alone.
    local excess = math.min(spent, spent + tokens - service.tokens_per_minute)
    for _, second in ipairs(lane.spent) do
      if excess <= 0 then break end
      excess, wait = excess - second[3], math.max(wait, second[1] + 62 - now)
    end
  end
  local most = concurrency(lane) or (priority > 0 and not service.host and lane.window)
  if most and in_use(key) >= most then
    if lane.learned and wait <= 0 then lane.learned.full = true end
    return wait > 0 and wait or 1
  end
  return math.max(0, wait)
end

-- The free key that was used longest ago, or nil and the time to wait.
local function choose(tokens, priority)
  local chosen, soonest = nil, math.huge
  for _, key in ipairs((usable_keys())) do
    local wait = wait_for(key, tokens, priority)
    soonest = math.min(soonest, wait)
    if wait == 0 and (not chosen or lane_of(key).used_at < lane_of(chosen).used_at) then chosen = key end
  end
  return chosen, soonest
end

local function book(key, id, tokens)
  local lane = lane_of(key)
  state.turn = (state.turn or 0) + 1
  lane.used_at, lane.booked = state.turn, math.max(lane.booked, lane.next_start, now) + interval(lane)
  spend(lane, now, 1, tokens)
  hold(key, id, GRANT_LIFE)
  return {key = key, id = id, tokens = tokens, booked_at = now}
end

-- Pacing is applied again here, because a granted step reaches a worker after an uneven delay.
local function start(permit)
  local lane = lane_of(permit.key)
  permit.started_at = math.max(now, lane.next_start)
  lane.next_start = permit.started_at + interval(lane)
  hold(permit.key, permit.id, PERMIT_LIFE)
  return {permit = permit, wait = permit.started_at - now}
end

local function has_waiters(priority)
  for level = 0, priority do
    if (state.waiters['p' .. level] or 0) > now then return true end
  end
  return false
end

local function give_back(permit)
  redis.call('ZREM', permits(permit.key), permit.id)
  spend(lane_of(permit.key), permit.booked_at, -1, -permit.tokens)
end

-- Learning. A 429 does not say which limit was met. One that follows a raise undoes that raise, and makes the
-- next smaller and later. Otherwise the first is read as concurrency, and any other as a rate.

-- Requests a minute that the provider took, over the stretch up to the end of this pause that shows the most.
local function accepted_rate(lane, pause)
  local requests, best = 0, 0
  for n = #lane.spent, 1, -1 do
    requests = requests + lane.spent[n][2]
    best = math.max(best, 60 * requests / (now + pause - lane.spent[n][1]))
  end
  return best
end

local function begin_learning(lane)
  lane.learned = lane.learned or {step = {concurrency = 0.2, rate = 0.2}, patience = 0}
  local learned = lane.learned
  learned.at, learned.successes, learned.raised, learned.floor = now, 0, nil, nil
  return learned
end

local function learn_from_refusal(lane, permit, others, pause)
  local before = lane.learned
  lane.doubt = (lane.doubt or 0) + 1
  if not before and lane.doubt < 3 and (service.concurrency or service.requests_per_minute) then
    -- A rare refusal is no reason to distrust a limit that was set: two calls may have arrived close together.
    lane.margin = math.min(1.06, (lane.margin or MARGIN) + 0.005)
    return
  end
  if before and permit.started_at <= before.at then
    -- The rest of a burst: the calls that are still running show how many were let in.
    if before.floor then before.concurrency = math.max(before.floor, math.min(before.concurrency, others)) end
    return
  end
  local raised = before and before.raised
  -- A rate can pass for a very low concurrency. After a pause a rate lets calls run side by side, so look once.
  if raised and raised.limit == 'concurrency' and raised.from <= 2 and not before.rate then
    if (before.side_by_side or 0) > raised.from then
      raised = nil
    elseif not raised.checked and (before.checks or 0) < 2 then
      before.at, before.checks, raised.checked = now, (before.checks or 0) + 1, true
      return
    end
  end
  local learned, seen = begin_learning(lane), accepted_rate(lane, pause)
  if raised then
    learned.patience = math.min(200, math.max(15, learned.patience * 2))
    learned.step[raised.limit] = math.max(0.03, learned.step[raised.limit] / 2)
  end
  -- We count a call as running for a little longer than the provider does, and a raise may stand until a burst
  -- tests it. So each raise may be taken back once: read as a rate, it would slow the lane at every refusal.
  local at_limit = others >= 3 and others + (learned.rate and 1 or 2) >= (learned.concurrency or math.huge)
  if at_limit and not raised and not learned.trimmed and pause <= LONG_PAUSE then
    learned.concurrency, learned.trimmed = learned.concurrency - 1, true
  elseif seen > 0 and (pause > LONG_PAUSE or (before and not raised and lane.refusals == 1)) then
    -- After a short pause, a low count more likely shows that there was little to do.
    local least = pause > LONG_PAUSE and 0.5 or 0.85
    learned.rate = learned.rate and math.max(learned.rate * least, math.min(learned.rate * 0.95, seen * MARGIN)) or seen
  elseif raised and raised.limit == 'rate' then
    learned.rate = raised.from
  elseif raised or not before then
    learned.floor = raised and math.max(1, raised.from - (learned.rate and 0 or 1)) or 1
    learned.concurrency = math.max(learned.floor, others)
  end
end

local function learn_from_timeout(lane, permit, others)
  if others == 0 or (lane.learned and permit.started_at <= lane.learned.at) then return end
  local learned = begin_learning(lane)
  learned.concurrency, learned.patience = math.ceil(others / 2), math.max(15, learned.patience)
end

local function learn_from_success(lane, permit, others)
  if others + 1 >= lane.window / 2 then lane.window = lane.window + 1 end
  if lane.learned then lane.learned.side_by_side = math.max(lane.learned.side_by_side or 0, others + 1) end
  lane.doubt = lane.doubt and lane.doubt * 0.9
  local learned = lane.learned
  if not learned or permit.started_at <= (learned.raised or learned).at then return end
  learned.successes = learned.successes + 1
  if learned.successes < math.max(4, others, learned.raised and 0 or learned.patience) then return end
  if learned.raised then
    learned.step[learned.raised.limit] = math.min(0.2, learned.step[learned.raised.limit] * 1.25)
  end
  -- Only a limit that held calls back is raised, and one at a time, so that a refusal has one suspect.
  local limit = learned.full and learned.concurrency and 'concurrency' or learned.paced and 'rate' or nil
  learned.raised = limit and {limit = limit, from = learned[limit], at = now}
  if limit then
    local more = learned[limit] * learned.step[limit]
    if limit == 'concurrency' then learned.trimmed = nil end
    learned[limit] = learned[limit] + (limit == 'rate' and more or math.max(1, math.floor(more)))
  end
  learned.successes, learned.full, learned.paced = 0, nil, nil
end

local operations = {}

-- `granted` is a permit that the pump handed to this step. An `urgent` caller waits in place, ahead of the parked.
function operations.take()
  local granted = request.granted
  if granted then
    local lane = lane_of(granted.key)
    local expires = tonumber(redis.call('ZSCORE', permits(granted.key), granted.id)) or 0
    for _, key in ipairs((usable_keys())) do
      if key == granted.key and expires > now and lane.paused_until <= now then return start(granted) end
    end
    give_back(granted)
  end
  local paused = paused_seconds()
  if service.host and paused > LONG_PAUSE then return {refused = true, wait = paused} end
  local key, wait = choose(request.tokens, request.priority)
  if key and (granted or request.urgent or not has_waiters(request.priority)) then
    if request.urgent then state.urgent_until = nil end
    return start(book(key, request.id, request.tokens))
  end
  if request.urgent then state.urgent_until = now + 0.2 else state.waiters['p' .. request.priority] = now + 2 end
  return {wait = wait, paused = paused > 0}
end

-- Whether the pump has anything to hand out.
function operations.peek()
  if service.host and paused_seconds() > LONG_PAUSE then return {refused = true} end
  for level in pairs(state.waiters) do state.waiters[level] = now + 2 end
  if (state.urgent_until or 0) > now then return {wait = 0.1} end
  local _, wait = choose(0, state.waiters.p0 and 0 or 1)
  return {wait = wait}
end

-- Grants permits to `waiters` in their order, and stops at the first that does not fit.
function operations.grant()
  local permits_granted, wait = {}, nil
  state.waiters = {}
  for _, waiter in ipairs(request.waiters) do
    local key
    if not wait then
      local seconds
      key, seconds = choose(waiter.tokens, waiter.priority)
      if not key then wait = seconds end
    end
    if key then
      table.insert(permits_granted, book(key, waiter.id, waiter.tokens))
    else
      state.waiters['p' .. waiter.priority] = now + 2
    end
  end
  return {permits = permits_granted, wait = wait}
end

function operations.give_back()
  give_back(request.permit)
  return {waiters = has_waiters(1)}
end

function operations.finish()
  local permit, result = request.permit, request.result
  local lane = lane_of(permit.key)
  redis.call('ZREM', permits(permit.key), permit.id)
  spend(lane, permit.booked_at, result == 'rate_limited' and -1 or 0, request.tokens - permit.tokens)
  state.calls, state.tokens = state.calls + 1, state.tokens + request.tokens
  if result == 'answered' then
    state.failures, state.served_at, lane.refusals = 0, now, 0
    if lane.rejected and lane.rejected.at < permit.started_at then lane.rejected = nil end
    if not service.host then learn_from_success(lane, permit, in_use(permit.key)) end
  elseif result == 'rate_limited' then
    state.rate_limited = state.rate_limited + 1
    if lane.paused_until <= permit.started_at then lane.refusals = lane.refusals + 1 end
    local pause = math.max(0.1, request.retry_after or math.min(30, 2 ^ (lane.refusals - 1)))
    if service.host and lane.refusals > 2 then pause = math.max(pause, 30) end
    pause = math.min(pause, service.host and 120 or 300)
    lane.paused_until = math.max(lane.paused_until, now + pause)
    if not service.host then learn_from_refusal(lane, permit, in_use(permit.key), pause) end
  elseif result == 'key_rejected' then
    lane.rejected = {at = now, code = request.code, message = request.message}
  elseif result == 'timed_out' or result == 'failed' then
    state.failures, state.failed_at = state.failures + 1, now
    if result == 'timed_out' and not service.host then learn_from_timeout(lane, permit, in_use(permit.key)) end
  end
  local _, working = usable_keys()
  return {waiters = has_waiters(1), working_keys = working, paused = paused_seconds(), down = is_down(),
          unserved = now - state.served_at}
end

function operations.view()
  local view = {label = service.label, keys = #service.keys, in_use = 0, requests_last_minute = 0,
                tokens_last_minute = 0, learned = false, paused_seconds = paused_seconds(), down = is_down(),
                calls = state.calls, tokens = state.tokens, rate_limited = state.rate_limited,
                set_aside = {}, lanes = {}}
  for number, key in ipairs(service.keys) do
    local lane = lane_of(key)
    local requests, tokens = last_minute(lane)
    view.in_use = view.in_use + in_use(key)
    view.requests_last_minute = view.requests_last_minute + requests
    view.tokens_last_minute = view.tokens_last_minute + tokens
    view.learned = view.learned or lane.learned ~= nil
    if lane.rejected then
      table.insert(view.set_aside,
        {number = number, since = lane.rejected.at, code = lane.rejected.code, message = lane.rejected.message})
    end
  end
  for _, key in ipairs((usable_keys())) do
    local lane = lane_of(key)
    table.insert(view.lanes, {concurrency = concurrency(lane), requests_per_minute = per_minute(lane),
                              tokens_per_minute = service.tokens_per_minute})
  end
  return view
end

local reply = operations[request.operation]()
if request.operation ~= 'view' then
  redis.call('SET', KEYS[1], cjson.encode(state), 'EX', service.host and 600 or 86400)
  if not stored and not service.host then redis.call('SADD', 'citewell:services', service.name) end
end
return cjson.encode(reply)
