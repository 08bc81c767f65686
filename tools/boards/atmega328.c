/* Runs an export's self-test on an ATmega328 in simavr, and counts the cycles of a step. */
#define CONTROLLER_TEST_WITHOUT_MAIN
#include "test/controller_test.c"

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <stdio.h>

typedef __typeof__(+vectors[0].inputs[0]) signal; /* a float or an integer */
enum { CYCLES_A_TICK = 8 };

static int put(char letter, FILE *stream)
{
    (void)stream;
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = letter;
    return 0;
}

int main(void)
{
    static FILE serial = FDEV_SETUP_STREAM(put, NULL, _FDEV_SETUP_WRITE);
    controller_state state;
    signal inputs[CONTROLLER_INPUTS];
    const signal *readings = vectors[CONTROLLER_TEST_VECTORS - 1].signals;
    UCSR0B = 1 << TXEN0;
    controller_reset(&state);
    controller_step(&state, readings, readings + CONTROLLER_READINGS, inputs);
    TCCR1B = 1 << CS11;
    controller_step(&state, readings, readings + CONTROLLER_READINGS, inputs);
    const unsigned long ticks = TCNT1;
    fprintf(&serial, "failed=%d step=%lu state=%u\n", controller_self_test(), ticks * CYCLES_A_TICK, sizeof state);
    cli(); /* sleeping with interrupts off ends the simulation */
    sleep_mode();
}
