/* Runs an export's self-test on a Cortex-M in QEMU, and counts the instructions of a step. */
#define CONTROLLER_TEST_WITHOUT_MAIN
#include "test/controller_test.c"

#include <stdint.h>
#include <stdio.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
/* With -icount shift=0 an instruction takes 1 ns, and SysTick counts at the board's MEGAHERTZ. */
enum { REPEATS = 400 };
typedef __typeof__(+vectors[0].inputs[0]) signal; /* a float or an integer */

extern void _start(void);

static void reset(void)
{
#ifdef __ARM_FP
    REGISTER(0xE000ED88) |= 0xF << 20; /* switch the floating-point unit on */
#endif
    _start();
}

__attribute__((section(".vectors"), used)) static void (*const table[])(void) = {(void (*)(void))0x20004000, reset};

int main(void)
{
    controller_state state;
    signal inputs[CONTROLLER_INPUTS];
    const signal *readings = vectors[CONTROLLER_TEST_VECTORS - 1].signals;
    controller_reset(&state);
    REGISTER(0xE000E014) = 0xFFFFFF;
    REGISTER(0xE000E010) = 5;
    controller_step(&state, readings, readings + CONTROLLER_READINGS, inputs);
    const uint32_t before = REGISTER(0xE000E018);
    for (int n = 0; n < REPEATS; n++) controller_step(&state, readings, readings + CONTROLLER_READINGS, inputs);
    const uint32_t ticks = (before - REGISTER(0xE000E018)) & 0xFFFFFF;
    const uint32_t instructions = ticks * 10 / MEGAHERTZ * 100 / REPEATS;
    printf("failed=%d step=%lu state=%u\n", controller_self_test(), instructions, sizeof state);
    return 0;
}
