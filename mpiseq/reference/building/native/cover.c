#include "cover.h"

Cover cover;

void make_cover(void) {
    /* A Wichmann ruler, which measures every distance up to its length of 546, and so past PERIOD / 2. */
    static const struct { int gap, times; } ruler[] = {{1, 6}, {7, 1}, {13, 6}, {27, 13}, {14, 7}, {1, 6}};
    for (int part = 0, mark = 1; mark < MARKS; part++)
        for (int time = 0; time < ruler[part].times; time++, mark++)
            cover.marks[mark] = cover.marks[mark - 1] + ruler[part].gap;
    for (int mark = 0; mark < MARKS; mark++) {
        int place = cover.marks[mark];
        cover.mark_number[place] = mark;
        for (int other = 0; other < MARKS; other++)
            cover.mark_with_another_at[(cover.marks[other] - place + PERIOD) % PERIOD] = place;
    }
}
