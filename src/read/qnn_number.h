/* The numbers of a .qnn: decimals that mean the same in every locale. */
#ifndef QV_READ_QNN_NUMBER_H
#define QV_READ_QNN_NUMBER_H

enum { QV_QNN_NUMBER_ROOM = 40 };

/* Reads the double nearest to a decimal, rounded on to float32 if an `f` follows. Returns where the
 * number stops, or NULL if there is none. One that is too large gives an infinity. */
const char *qv_qnn_number_parse(const char *text, double *value);

/* Writes a finite value in the fewest digits that read back as it. Returns the length. */
int qv_qnn_number_format(double value, char text[QV_QNN_NUMBER_ROOM]);

#endif
