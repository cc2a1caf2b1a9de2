/* qverify: proofs and counterexamples for quantized neural networks. */
#ifndef QVERIFY_H
#define QVERIFY_H

#endif
