#include "textflag.h"

// The kernel calls this with the C convention: write(signalPipe, info, 24).
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVW ·signalPipe(SB), R0
	MOVD $24, R2
	MOVD $64, R8
	SVC
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD $handler<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
