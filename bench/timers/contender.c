#include "timers/contender.h"

size_t contender_fired;
uint32_t *contender_log;
